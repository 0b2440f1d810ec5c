"""The workloads of benchmarks/arrays.cc in JAX."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from protocol import Step, read_arguments

# Like the other sides, these read one triangle.
cholesky = partial(jnp.linalg.cholesky, symmetrize_input=False)
eigh = partial(jnp.linalg.eigh, symmetrize_input=False)


def small_products(a: jax.Array, b: jax.Array) -> jax.Array:
    """XLA fuses this into one loop, which is many times as fast as jnp.matmul."""
    return sum(a[:, :, k, None] * b[:, None, k] for k in range(a.shape[-1]))


def gaussian_process_loss(logs: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
    variance, length, noise = jnp.exp(logs)
    distances = (x[:, None] - x) / length
    lower = cholesky(variance * jnp.exp(-0.5 * distances**2) + noise * jnp.eye(len(x)))
    return 0.5 * (solve_triangular(lower, y, lower=True) ** 2).sum() + jnp.log(lower.diagonal()).sum()


ARRAYS: dict[str, Callable[..., Any]] = {
    "matmul-f64": jnp.matmul,
    "cholesky": cholesky,
    "solve": jnp.linalg.solve,
    "qr": jnp.linalg.qr,
    "eigh": eigh,
    "svd": jnp.linalg.svd,
    "lstsq": lambda a, b: jnp.linalg.lstsq(a, b)[0],
    "matmul-4x4": small_products,
    "solve-4x4": jnp.linalg.solve,
    "cholesky-4x4": cholesky,
    "gp": jax.value_and_grad(gaussian_process_loss),
    "erfc-f64": jax.lax.erfc,
    "tanh-f64": jnp.tanh,
    "set-slices": lambda grid, inner: grid.at[1:-1, 1:-1, 1:-1].set(inner),
}


def array_step(workload: str, folder: Path) -> Step:
    jax.config.update("jax_enable_x64", True)
    arguments = jax.device_put(read_arguments(folder))
    jitted = jax.jit(lambda *arrays: jax.tree.leaves(ARRAYS[workload](*arrays)))
    return lambda: jitted(*arguments)
