"""The workloads on JAX, each step as one jitted function, as comparison/peers.py describes."""

import os
from pathlib import Path

import jax
import jax.numpy as jnp
from definitions import BETAS, EPS, LEAP_SIZE, LEAPS, LEARNING_RATE, SIGMA, WEIGHT_DECAY, Y
from jax_arrays import ARRAYS, array_step
from jax_loops import LOOPS, loop_step
from jax_models import CLASSIFIERS, Arrays, load_model
from protocol import Step, command_line, find_inputs, read_array, serve

# AdamW's mean and variance for each parameter.
Moments = dict[str, tuple[jax.Array, jax.Array]]

# The parameters, the running statistics, the moments, and the number of steps taken.
State = tuple[Arrays, Arrays, Moments, jax.Array]


def log_density(q: jax.Array) -> jax.Array:
    mu, log_tau, eta = q[:, :1], q[:, 1:2], q[:, 2:]
    tau = jnp.exp(log_tau)
    residual = (jnp.array(Y) - (mu + tau * eta)) / jnp.array(SIGMA)
    priors = log_tau - jnp.log1p((tau / 5) ** 2) - 0.5 * (mu / 5) ** 2
    return priors.sum() - 0.5 * (eta**2 + residual**2).sum()


def hmc_step(folder: Path, unroll: int) -> Step:
    def leap(_: int, point: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        q, p = point
        p += LEAP_SIZE * jax.grad(log_density)(q)
        return q + LEAP_SIZE * p, p

    trajectory = jax.jit(lambda q, p: jax.lax.fori_loop(0, LEAPS, leap, (q, p), unroll=unroll))
    start = [jax.device_put(read_array(folder / name).reshape(-1, 10)) for name in ("q.f32", "p.f32")]
    return lambda: trajectory(*start)


def adamw(parameters: Arrays, gradients: Arrays, moments: Moments, count: jax.Array) -> tuple[Arrays, Moments]:
    """Gives the new parameters and moments. `count` includes this step."""
    corrections = [1 / (1 - beta**count) for beta in BETAS]
    new_parameters, new_moments = {}, {}
    for name, gradient in gradients.items():
        mean = BETAS[0] * moments[name][0] + (1 - BETAS[0]) * gradient
        variance = BETAS[1] * moments[name][1] + (1 - BETAS[1]) * gradient**2
        change = LEARNING_RATE * corrections[0] * mean / (jnp.sqrt(variance * corrections[1]) + EPS)
        new_parameters[name] = parameters[name] * (1 - LEARNING_RATE * WEIGHT_DECAY) - change
        new_moments[name] = (mean, variance)
    return new_parameters, new_moments


def training_step(workload: str, folder: Path) -> Step:
    model, input_shape = CLASSIFIERS[workload]

    def loss_of(parameters: Arrays, statistics: Arrays, x: jax.Array, labels: jax.Array) -> tuple[jax.Array, Arrays]:
        logits, statistics = model(parameters, statistics, x)
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean(), statistics

    def advance(state: State, x: jax.Array, labels: jax.Array) -> tuple[State, jax.Array]:
        parameters, statistics, moments, count = state
        (loss, statistics), gradients = jax.value_and_grad(loss_of, has_aux=True)(parameters, statistics, x, labels)
        parameters, moments = adamw(parameters, gradients, moments, count + 1)
        return (parameters, statistics, moments, count + 1), loss

    parameters, statistics = load_model(folder)
    moments = {name: (jnp.zeros_like(each), jnp.zeros_like(each)) for name, each in parameters.items()}
    state = parameters, statistics, moments, jnp.zeros((), jnp.float32)
    batch = jax.device_put((read_array(find_inputs(folder)).reshape(input_shape), read_array(folder / "labels.i64")))
    jitted = jax.jit(advance, donate_argnums=0)

    def step() -> tuple[jax.Array]:
        nonlocal state
        state, loss = jitted(state, *batch)
        return (loss,)

    return step


def gpu_peak_bytes() -> int:
    return int(jax.devices()[0].memory_stats()["peak_bytes_in_use"])


def main() -> None:
    parser = command_line(["hmc", *CLASSIFIERS, *LOOPS, *ARRAYS])
    parser.add_argument("--unroll", type=int, default=1, help="so many steps of a loop make one iteration")
    arguments = parser.parse_args()

    def set_up() -> Step:
        if arguments.workload == "hmc":
            return hmc_step(arguments.folder, arguments.unroll)
        if arguments.workload in LOOPS:
            return loop_step(arguments.workload, arguments.folder, arguments.unroll)
        if arguments.workload in ARRAYS:
            return array_step(arguments.workload, arguments.folder)
        return training_step(arguments.workload, arguments.folder)

    # XLA sizes its thread pools by this when it starts.
    os.environ["PJRT_NPROC"] = str(arguments.threads)
    # Or it would take most of a GPU from the other sides.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax.config.update("jax_platforms", arguments.device)
    # On the CPU, handing a step to another thread would only cost time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    serve(
        f"JAX {jax.__version__}", set_up, jax.block_until_ready, None if arguments.device == "cpu" else gpu_peak_bytes
    )


if __name__ == "__main__":
    main()
