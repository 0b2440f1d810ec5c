"""The workloads, and the peers that each is compared with. A new workload or peer is a row in a table here.

A peer is a program that takes `WORKLOAD FOLDER THREADS`, and starts from what `reel-bench --export` wrote to FOLDER.
It takes five steps, and prints a line of JSON with its `version`, its `first_step_ms` and the steps' `results`. Then,
for each number of seconds that it reads from standard input, it times itself as reel-bench does, and prints a line
with `step_ms` and `peak_mb`. So a peer that compiles does so only once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from programs import Command, gpu_peer, libtorch_peer, python_peer


@dataclass(frozen=True)
class Peer:
    name: str
    # Builds the program if need be.
    command: Callable[[], Command]
    # Whether it runs op by op. Eager Reel is compared with only these peers, and traced Reel with all.
    eager: bool = True


@dataclass(frozen=True)
class Workload:
    # All are timed, and the fastest is reported.
    peers: tuple[Peer, ...]
    # The floating-point operations of a step's matrix products and convolutions, at the workload's own batch size.
    flops: int = 0
    gpu_peers: tuple[Peer, ...] = ()
    # It runs in mixed precision on a GPU, and is so large that the CPU runs it only when it is named.
    is_for_gpus: bool = False

    def peers_on(self, device: str) -> tuple[Peer, ...]:
        return self.peers if device == "cpu" else self.gpu_peers


def training_flops(batch: int, multiply_adds: list[int]) -> int:
    """Each layer has a product for its output, its weight's gradient and, but for the first, its input's gradient."""
    return 2 * batch * (3 * sum(multiply_adds) - multiply_adds[0])


def gpt_flops(batch: int, vocabulary: int, context: int, width: int, layers: int) -> int:
    """Causal attention counts half of the scores."""
    return training_flops(batch * context, [0, layers * (12 * width + context) * width, width * vocabulary])


def pytorch(*options: str) -> Callable[[], Command]:
    return partial(python_peer, "pytorch", "pytorch.py", *options)


LIBTORCH = Peer("LibTorch", libtorch_peer)
PYTORCH = Peer("PyTorch eager", pytorch())
PYTORCH_CHANNELS_LAST = Peer("PyTorch eager, channels-last", pytorch("--channels-last"))
TORCH_COMPILE = Peer("torch.compile", pytorch("--compile"), eager=False)
TORCH_COMPILE_CHANNELS_LAST = Peer("torch.compile, channels-last", pytorch("--compile", "--channels-last"), eager=False)
TORCH_COMPILE_LOSS = Peer("torch.compile of the loss", pytorch("--compile-loss"), eager=False)
JAX = Peer("JAX", partial(python_peer, "jax", "jax_jit.py"), eager=False)
JAX_UNROLLED = Peer("JAX, unrolled", partial(python_peer, "jax", "jax_jit.py", "--unroll"), eager=False)


def gpu_peers(*options: str, compiling: str = "--compile", with_jax: bool = True) -> tuple[Peer, ...]:
    """`options` are for PyTorch."""
    script = ["pytorch.py", "--device=cuda", *options]
    jax = Peer("JAX", partial(gpu_peer, "jax_jit.py", "--device=cuda", "--unroll"), eager=False)
    return (
        Peer("PyTorch eager", partial(gpu_peer, *script)),
        Peer("PyTorch, CUDA graph", partial(gpu_peer, *script, "--cuda-graph"), eager=False),
        Peer("torch.compile, CUDA graph", partial(gpu_peer, *script, compiling, "--cuda-graph"), eager=False),
        *([jax] if with_jax else []),
    )


PERCEPTRON = Workload((PYTORCH, TORCH_COMPILE, JAX), training_flops(128, [784 * 512, 512 * 512, 512 * 10]), gpu_peers())

WORKLOADS = {
    "add16": Workload((LIBTORCH,)),
    "chain": Workload((LIBTORCH,)),
    "hmc": Workload((PYTORCH, TORCH_COMPILE, JAX, JAX_UNROLLED), gpu_peers=gpu_peers()),
    "mlp": PERCEPTRON,
    "mlp-custom": PERCEPTRON,
    "cnn": Workload(
        (PYTORCH, PYTORCH_CHANNELS_LAST, TORCH_COMPILE_CHANNELS_LAST, JAX),
        training_flops(64, [28 * 28 * 9 * 32, 14 * 14 * 9 * 32 * 64, 3136 * 128, 128 * 10]),
        gpu_peers("--channels-last"),
    ),
    # torch.compile leaves nn.LSTM to its eager kernel, so no one graph holds the step.
    "lstm": Workload(
        (PYTORCH, TORCH_COMPILE_LOSS, JAX),
        training_flops(20 * 20, [0, 2 * 400 * 800, 200 * 10000]),
        gpu_peers(compiling="--compile-loss"),
    ),
    "gpt-small": Workload(
        (PYTORCH, TORCH_COMPILE, TORCH_COMPILE_LOSS, JAX), gpt_flops(8, 256, 128, 128, 4), gpu_peers()
    ),
    "per-example": Workload((Peer("torch.func", pytorch()), TORCH_COMPILE)),
    "gpt2": Workload((PYTORCH,), gpu_peers=gpu_peers(compiling="--compile-loss", with_jax=False), is_for_gpus=True),
    "resnet50": Workload(
        (PYTORCH_CHANNELS_LAST,),
        gpu_peers=gpu_peers("--channels-last", compiling="--compile-loss", with_jax=False),
        is_for_gpus=True,
    ),
}
