"""The workloads of benchmarks/arrays.cc in eager PyTorch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from protocol import Step, read_arguments
from torch import Tensor, linalg
from torch.nn import functional


def with_gradients(loss_of: Callable[..., Tensor], count: int) -> Callable[..., tuple[Tensor, ...]]:
    """The loss, and the gradients of the first `count` arguments."""

    def step(*arguments: Tensor) -> tuple[Tensor, ...]:
        sources = [argument.detach().requires_grad_() for argument in arguments[:count]]
        loss = loss_of(*sources, *arguments[count:])
        return loss.detach(), *torch.autograd.grad(loss, sources)

    return step


def gaussian_process_loss(logs: Tensor, x: Tensor, y: Tensor) -> Tensor:
    variance, length, noise = logs.exp()
    distances = (x[:, None] - x) / length
    lower = linalg.cholesky(variance * (-0.5 * distances.square()).exp() + noise * torch.eye(len(x), dtype=x.dtype))
    return 0.5 * linalg.solve_triangular(lower, y[:, None], upper=False).square().sum() + lower.diagonal().log().sum()


def depthwise_loss(x: Tensor, weight: Tensor) -> Tensor:
    return functional.conv1d(x, weight, padding=3, groups=x.shape[1]).square().sum() / x.shape[2]


def set_slices(grid: Tensor, inner: Tensor) -> Tensor:
    grid = grid.clone()
    grid[1:-1, 1:-1, 1:-1] = inner
    return grid


ARRAYS: dict[str, Callable[..., Any]] = {
    "matmul-f64": torch.matmul,
    "cholesky": linalg.cholesky,
    "solve": linalg.solve,
    "qr": linalg.qr,
    "eigh": linalg.eigh,
    "svd": linalg.svd,
    "lstsq": lambda a, b: linalg.lstsq(a, b).solution,
    "matmul-4x4": torch.matmul,
    "solve-4x4": linalg.solve,
    "cholesky-4x4": linalg.cholesky,
    "gp": with_gradients(gaussian_process_loss, 1),
    "erfc-f64": torch.erfc,
    "tanh-f64": torch.tanh,
    "depthwise": with_gradients(depthwise_loss, 2),
    "isin": torch.isin,
    "set-slices": set_slices,
    "matmul-bf16": torch.matmul,
}


def array_step(workload: str, folder: Path) -> Step:
    function, arguments = ARRAYS[workload], [torch.tensor(array) for array in read_arguments(folder)]
    if workload.endswith("-bf16"):
        arguments = [argument.bfloat16() for argument in arguments]

    def step() -> tuple[Tensor, ...]:
        results = function(*arguments)
        return results if isinstance(results, tuple) else (results,)

    return step
