"""The workloads on MLX's CPU back end, op by op or under mx.compile, as comparison/peers.py describes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import mlx.core as mx
from definitions import BETAS, EPS, LEAP_SIZE, LEAPS, LEARNING_RATE, SIGMA, WEIGHT_DECAY, Y
from mlx import nn, optimizers
from mlx_models import CLASSIFIERS, Arrays, load_model
from protocol import Step, command_line, find_inputs, read_array, serve


def load(path: Path) -> mx.array:
    return mx.array(read_array(path))


def evaluated(function: Callable[..., Any], compiled: bool) -> Callable[..., Any]:
    """MLX is lazy, so a step ends by asking for all that it returns."""
    lazy = mx.compile(function) if compiled else function

    def run(*arguments: Any) -> Any:
        results = lazy(*arguments)
        mx.eval(results)
        return results

    return run


def hmc_step(folder: Path, compiled: bool) -> Step:
    y, sigma = mx.array(Y), mx.array(SIGMA)

    def log_density(q: mx.array) -> mx.array:
        mu, log_tau, eta = mx.split(q, [1, 2], axis=1)
        tau = log_tau.exp()
        residual = (y - (mu + tau * eta)) / sigma
        priors = log_tau - (tau / 5).square().log1p() - 0.5 * (mu / 5).square()
        return priors.sum() - 0.5 * (eta.square() + residual.square()).sum()

    def trajectory(q: mx.array, p: mx.array) -> tuple[mx.array, mx.array]:
        for _ in range(LEAPS):
            p = p + LEAP_SIZE * mx.grad(log_density)(q)
            q = q + LEAP_SIZE * p
        return q, p

    run = evaluated(trajectory, compiled)
    start = [load(folder / name).reshape(-1, 10) for name in ("q.f32", "p.f32")]
    return lambda: run(*start)


def training_step(workload: str, folder: Path, compiled: bool) -> Step:
    model, input_shape = CLASSIFIERS[workload]
    optimizer = optimizers.AdamW(LEARNING_RATE, list(BETAS), EPS, WEIGHT_DECAY, bias_correction=True)

    def loss_of(parameters: Arrays, statistics: Arrays, x: mx.array, labels: mx.array) -> tuple[mx.array, Arrays]:
        logits, statistics = model(parameters, statistics, x)
        return nn.losses.cross_entropy(logits, labels, reduction="mean"), statistics

    def advance(parameters: Arrays, statistics: Arrays, moments: Any, x: mx.array, labels: mx.array) -> Any:
        (loss, statistics), gradients = mx.value_and_grad(loss_of)(parameters, statistics, x, labels)
        optimizer.state = moments
        return loss, optimizer.apply_gradients(gradients, parameters), statistics, optimizer.state

    parameters, statistics = load_model(folder)
    optimizer.init(parameters)
    state = [parameters, statistics, optimizer.state]
    batch = load(find_inputs(folder)).reshape(input_shape), load(folder / "labels.i64")
    run = evaluated(advance, compiled)

    def step() -> tuple[mx.array]:
        loss, *state[:] = run(*state, *batch)
        return (loss,)

    return step


def per_example_step(folder: Path, compiled: bool) -> Step:
    model, input_shape = CLASSIFIERS["mlp"]
    names = [f"{layer}.{part}" for layer in ("hidden1", "hidden2", "head") for part in ("weight", "bias")]

    def loss_and_gradients(parameters: Arrays, example: mx.array, label: mx.array) -> list[mx.array]:
        def loss_of(weights: Arrays) -> mx.array:
            return nn.losses.cross_entropy(model(weights, {}, example[None])[0], label[None], reduction="mean")

        loss, gradients = mx.value_and_grad(loss_of)(parameters)
        # Reel's weights are [outputs, inputs].
        return [loss, *(gradients[name].T for name in names)]

    def per_example(parameters: Arrays, x: mx.array, labels: mx.array) -> Any:
        return mx.vmap(lambda example, label: loss_and_gradients(parameters, example, label))(x, labels)

    run = evaluated(per_example, compiled)
    arguments = load_model(folder)[0], load(find_inputs(folder)).reshape(input_shape), load(folder / "labels.i64")
    return lambda: run(*arguments)


def main() -> None:
    parser = command_line(["hmc", "per-example", *CLASSIFIERS])
    parser.add_argument("--compile", action="store_true")
    arguments = parser.parse_args()

    def set_up() -> Step:
        if arguments.workload == "hmc":
            return hmc_step(arguments.folder, arguments.compile)
        if arguments.workload == "per-example":
            return per_example_step(arguments.folder, arguments.compile)
        return training_step(arguments.workload, arguments.folder, arguments.compile)

    serve(f"MLX {mx.__version__}", set_up, lambda _: None, None)


if __name__ == "__main__":
    main()
