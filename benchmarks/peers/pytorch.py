"""The workloads on PyTorch, eager or under torch.compile, as comparison/peers.py describes."""

import contextlib
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from definitions import BETAS, EPS, LEAP_SIZE, LEAPS, LEARNING_RATE, SIGMA, WEIGHT_DECAY, Y
from protocol import Step, command_line, find_inputs, read_array, serve, width_of
from pytorch_arrays import ARRAYS, array_step
from pytorch_llama import TOKEN_DTYPES, lora_problem, token_step
from pytorch_models import CLASSIFIERS
from torch import nn

WARM_UP_STEPS = 3

# Gives the loss of a model on its batch.
Loss = Callable[[], torch.Tensor]


def load(path: Path) -> torch.Tensor:
    return torch.tensor(read_array(path))


def hmc_step(folder: Path, compiled: bool) -> Step:
    y, sigma = torch.tensor(Y), torch.tensor(SIGMA)

    def log_density(q: torch.Tensor) -> torch.Tensor:
        mu, log_tau, eta = q.split([1, 1, 8], dim=1)
        tau = log_tau.exp()
        residual = (y - (mu + tau * eta)) / sigma
        priors = log_tau - (tau / 5).square().log1p() - 0.5 * (mu / 5).square()
        return priors.sum() - 0.5 * (eta.square() + residual.square()).sum()

    def eager_gradient(q: torch.Tensor) -> torch.Tensor:
        q = q.detach().requires_grad_()
        return torch.autograd.grad(log_density(q), q)[0]

    # torch.func is what the compiler traces best, but it is the slower way in eager mode.
    gradient = torch.func.grad(log_density) if compiled else eager_gradient

    def trajectory(q: torch.Tensor, p: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        for _ in range(LEAPS):
            p = p.add(gradient(q), alpha=LEAP_SIZE)
            q = q.add(p, alpha=LEAP_SIZE)
        return q, p

    run = compile_whole(trajectory) if compiled else trajectory
    start = [load(folder / name).view(-1, 10) for name in ("q.f32", "p.f32")]
    return lambda: run(*start)


def plain_adamw(parameters: list[torch.Tensor]) -> Callable[[Iterable[torch.Tensor]], None]:
    """AdamW in plain ops. A compiled step needs it, since torch.optim's would break the graph in two."""
    moments = [(torch.zeros_like(parameter), torch.zeros_like(parameter)) for parameter in parameters]
    # Running products, or the compiler would put a pow into each parameter's loop.
    beta_powers = [torch.ones(()) for _ in BETAS]

    def update(gradients: Iterable[torch.Tensor]) -> None:
        corrections = [1 / (1 - power.mul_(beta)) for power, beta in zip(beta_powers, BETAS, strict=True)]
        for parameter, gradient, (mean, variance) in zip(parameters, gradients, moments, strict=True):
            mean.mul_(BETAS[0]).add_((1 - BETAS[0]) * gradient)
            variance.mul_(BETAS[1]).add_((1 - BETAS[1]) * gradient.square())
            change = LEARNING_RATE * corrections[0] * mean / ((variance * corrections[1]).sqrt() + EPS)
            parameter.mul_(1 - LEARNING_RATE * WEIGHT_DECAY).sub_(change)

    return update


def plain_training_step(parameters: list[torch.Tensor], compute_loss: Loss) -> Step:
    update = plain_adamw(parameters)

    def step() -> tuple[torch.Tensor]:
        loss = compute_loss()
        gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            update(gradients)
        return (loss.detach(),)

    return step


def fused_training_step(parameters: list[torch.Tensor], compute_loss: Loss) -> Step:
    optimizer = torch.optim.AdamW(parameters, lr=LEARNING_RATE, fused=True, capturable=parameters[0].is_cuda)

    def step() -> tuple[torch.Tensor]:
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward()
        optimizer.step()
        return (loss,)

    return step


def load_classifier(name: str, folder: Path) -> tuple[nn.Module, torch.Tensor, torch.Tensor]:
    """The model, the inputs and the labels."""
    model = CLASSIFIERS[name].make(width_of(folder))
    with torch.no_grad():
        for key, parameter in model.named_parameters():
            parameter.copy_(load(folder / f"{key}.f32").view_as(parameter))
    return model, load(find_inputs(folder)).view(CLASSIFIERS[name].input_shape).clone(), load(folder / "labels.i64")


def per_example_step(folder: Path, compiled: bool) -> Step:
    model, inputs, labels = load_classifier("mlp", folder)
    parameters = {name: parameter.detach() for name, parameter in model.named_parameters()}

    def loss(weights: dict[str, torch.Tensor], example: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(torch.func.functional_call(model, weights, example), label)

    def step() -> list[torch.Tensor]:
        gradients, losses = torch.func.vmap(torch.func.grad_and_value(loss), (None, 0, 0))(parameters, inputs, labels)
        return [losses, *gradients.values()]

    return compile_whole(step) if compiled else step


def training_step(workload: str, folder: Path, compiled: bool, in_parts: bool, channels_last: bool) -> Step:
    model, inputs, labels = load_classifier(workload, folder)
    if channels_last:
        model.to(memory_format=torch.channels_last)
        inputs = inputs.to(memory_format=torch.channels_last)
    mixed = inputs.device.type in CLASSIFIERS[workload].autocast_on

    def compute_loss() -> torch.Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16) if mixed else contextlib.nullcontext():
            return nn.functional.cross_entropy(model(inputs).flatten(0, -2), labels)

    parameters = list(model.parameters())
    if compiled:
        return compile_whole(plain_training_step(parameters, compute_loss))
    if CLASSIFIERS[workload].plain_adamw:
        return plain_training_step(parameters, compute_loss)
    return fused_training_step(parameters, torch.compile(compute_loss, dynamic=False) if in_parts else compute_loss)


def compile_whole(function: Callable[..., Iterable[torch.Tensor]]) -> Callable[..., Iterable[torch.Tensor]]:
    """One graph for all of it, gradients included, with static shapes."""
    torch._dynamo.config.trace_autograd_ops = True
    compiled: Callable[..., Iterable[torch.Tensor]] = torch.compile(
        function, fullgraph=True, dynamic=False, options={"size_asserts": False}
    )
    return compiled


def in_cuda_graph(step: Step) -> Step:
    """The first steps, which a capture needs before it, run as they are on a stream of their own."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    calls = 0
    results: list[torch.Tensor] = []

    def run() -> list[torch.Tensor]:
        nonlocal calls, results
        calls += 1
        if calls <= WARM_UP_STEPS:
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                return [result.detach() for result in step()]
        if calls == WARM_UP_STEPS + 1:
            with torch.cuda.graph(graph, stream=stream):
                results = list(step())
        graph.replay()
        return results

    return run


def set_up_compiler(cpp_wrapper: bool, max_autotune: bool) -> None:
    """The imports take seconds. The first optimizer would make them, and so add their code to the workload's memory."""
    import torch._dynamo
    import torch._inductor.config

    torch._inductor.config.cpp_wrapper = cpp_wrapper
    torch._inductor.config.max_autotune = max_autotune


def main() -> None:
    parser = command_line(["hmc", "per-example", "llama-lora", *CLASSIFIERS, *ARRAYS, *TOKEN_DTYPES])
    parser.add_argument("--compile", action="store_true", help="the whole step as one graph")
    parser.add_argument("--compile-loss", action="store_true", help="only the loss, around what cannot be traced")
    parser.add_argument("--cpp-wrapper", action="store_true", help="the compiled graph calls its kernels from C++")
    parser.add_argument("--max-autotune", action="store_true")
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--cuda-graph", action="store_true")
    arguments = parser.parse_args()

    def set_up() -> Step:
        # Only for the set-up, since a default device slows every call.
        with torch.device(arguments.device):
            if arguments.workload == "hmc":
                step = hmc_step(arguments.folder, arguments.compile)
            elif arguments.workload == "per-example":
                step = per_example_step(arguments.folder, arguments.compile)
            elif arguments.workload == "llama-lora":
                step = fused_training_step(*lora_problem(arguments.folder))
            elif arguments.workload in TOKEN_DTYPES:
                step = token_step(arguments.workload, arguments.folder)
            elif arguments.workload in ARRAYS:
                step = array_step(arguments.workload, arguments.folder)
            else:
                options = arguments.compile, arguments.compile_loss, arguments.channels_last
                step = training_step(arguments.workload, arguments.folder, *options)
        return in_cuda_graph(step) if arguments.cuda_graph else step

    torch.set_num_threads(arguments.threads)
    if arguments.workload not in (*ARRAYS, *TOKEN_DTYPES):
        set_up_compiler(arguments.cpp_wrapper, arguments.max_autotune)
    version = f"PyTorch {torch.__version__}"
    if arguments.device == "cpu":
        serve(version, set_up, lambda _: None, None)
    else:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.benchmark = True
        serve(version, set_up, lambda _: torch.cuda.synchronize(), torch.cuda.max_memory_allocated)


if __name__ == "__main__":
    main()
