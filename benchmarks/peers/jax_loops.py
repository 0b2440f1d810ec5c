"""The workloads of benchmarks/loops.cc in JAX, in f64. `unroll` is that of each scan."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from protocol import Step, read_array

Stencil = Callable[[jax.Array, jax.Array], jax.Array]

# The mean and the covariance of a Kalman filter's state.
Belief = tuple[jax.Array, jax.Array]


def seir(y: jax.Array, rates: jax.Array) -> jax.Array:
    infections, onsets, recoveries = rates[0] * y[0] * y[2], rates[1] * y[1], rates[2] * y[2]
    return jnp.stack([-infections, infections - onsets, onsets - recoveries, recoveries])


def epidemic(rates: jax.Array, start: jax.Array, length: int, unroll: int) -> jax.Array:
    dt = 0.1

    def advance(y: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        k1 = seir(y, rates)
        k2 = seir(y + dt / 2 * k1, rates)
        k3 = seir(y + dt / 2 * k2, rates)
        k4 = seir(y + dt * k3, rates)
        y += dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    return jax.lax.scan(advance, start, length=length, unroll=unroll)[1]


def squared_prevalence(rates: jax.Array, start: jax.Array, length: int, unroll: int) -> jax.Array:
    return (epidemic(rates, start, length, unroll)[:, 2] ** 2).sum()


def discounted_squares(x: jax.Array, indices: jax.Array, unroll: int) -> jax.Array:
    return jax.lax.scan(lambda total, i: (0.9999 * total + x[i] ** 2, None), 0.0, indices, unroll=unroll)[0]


def smoothed(x: jax.Array, indices: jax.Array, unroll: int) -> jax.Array:
    return jax.lax.scan(lambda u, i: (u.at[i].set(0.5 * (u[i - 1] + u[i])), None), x, indices, unroll=unroll)[0]


def kalman_loss(
    transition: jax.Array,
    process_noise: jax.Array,
    sensor_noise: jax.Array,
    sensor: jax.Array,
    observations: jax.Array,
    unroll: int,
) -> jax.Array:
    process_covariance, sensor_covariance = jnp.diag(process_noise), jnp.diag(sensor_noise)

    def advance(belief: Belief, observed: jax.Array) -> tuple[Belief, jax.Array]:
        state = transition @ belief[0]
        covariance = transition @ belief[1] @ transition.T + process_covariance
        cross = sensor @ covariance
        factor = jnp.linalg.cholesky(cross @ sensor.T + sensor_covariance)
        residual = solve_triangular(factor, observed - sensor @ state, lower=True)
        gain = solve_triangular(factor, cross, lower=True).T
        loss = 0.5 * (residual**2).sum() + jnp.log(factor.diagonal()).sum()
        return (state + gain @ residual, covariance - gain @ gain.T), loss

    return jax.lax.scan(advance, (jnp.zeros(4), jnp.eye(4)), observations, unroll=unroll)[1].sum()


def inner_laplacian(u: jax.Array) -> jax.Array:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def by_pad(u: jax.Array, diffusivity: jax.Array) -> jax.Array:
    return u + diffusivity * inner_laplacian(jnp.pad(u, 1))


def by_roll(u: jax.Array, diffusivity: jax.Array) -> jax.Array:
    return u + diffusivity * (jnp.roll(u, 1, 0) + jnp.roll(u, -1, 0) + jnp.roll(u, 1, 1) + jnp.roll(u, -1, 1) - 4 * u)


def by_set(u: jax.Array, diffusivity: jax.Array) -> jax.Array:
    return u.at[1:-1, 1:-1].set(u[1:-1, 1:-1] + diffusivity * inner_laplacian(u))


def diffusion(stencil: Stencil, start: jax.Array, diffusivity: jax.Array, length: int, unroll: int) -> jax.Array:
    return jax.lax.scan(lambda u, _: (stencil(u, diffusivity), None), start, length=length, unroll=unroll)[0]


def final_energy(start: jax.Array, diffusivity: jax.Array, length: int, unroll: int) -> jax.Array:
    return (diffusion(by_pad, start, diffusivity, length, unroll) ** 2).sum()


def gravity(positions: jax.Array, masses: jax.Array) -> jax.Array:
    offsets = positions[None] - positions[:, None]
    squared_distances = (offsets**2).sum(-1) + 0.01
    pulls = masses / (squared_distances * jnp.sqrt(squared_distances))
    return (pulls[..., None] * offsets).sum(1)


# The shape of each argument, by the name of its file. None is a square.
Shapes = dict[str, tuple[int, ...] | None]

EPIDEMIC: Shapes = {"rates": (3,), "start": (4,)}
INDEXING: Shapes = {"x": (-1,), "indices": (-1,)}
KALMAN: Shapes = {
    "transition": (4, 4),
    "process_noise": (4,),
    "sensor_noise": (2,),
    "sensor": (2, 4),
    "observations": (-1, 2),
}
HEAT: Shapes = {"start": None, "diffusivity": ()}

LOOPS: dict[str, tuple[Callable[..., Any], Shapes]] = {
    "rk4": (epidemic, EPIDEMIC),
    "rk4-grad": (jax.value_and_grad(squared_prevalence), EPIDEMIC),
    "indexed": (discounted_squares, INDEXING),
    "indexed-grad": (jax.value_and_grad(discounted_squares), INDEXING),
    "carry-write": (smoothed, INDEXING),
    "kalman-grad": (jax.value_and_grad(kalman_loss, (0, 1, 2)), KALMAN),
    "heat": (partial(diffusion, by_pad), HEAT),
    "heat-roll": (partial(diffusion, by_roll), HEAT),
    "heat-set": (partial(diffusion, by_set), HEAT),
    "heat-grad": (jax.value_and_grad(final_energy, (0, 1)), HEAT),
    "nbody": (lambda positions, masses, unroll: gravity(positions, masses), {"positions": (-1, 3), "masses": (-1,)}),
}


def loop_step(workload: str, folder: Path, unroll: int) -> Step:
    jax.config.update("jax_enable_x64", True)
    function, shapes = LOOPS[workload]
    arguments = []
    for name, shape in shapes.items():
        array = read_array(next(folder.glob(f"{name}.*")))
        arguments.append(jax.device_put(array.reshape((math.isqrt(array.size), -1) if shape is None else shape)))
    lengths = {path.stem: int(read_array(path)[0]) for path in folder.glob("length.i64")}
    jitted = jax.jit(lambda *arrays: jax.tree.leaves(function(*arrays, **lengths, unroll=unroll)))
    return lambda: jitted(*arguments)
