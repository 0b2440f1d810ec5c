"""Writes tests/api/mcmc/reference.npz: ArviZ's diagnostics of draws that mix well, badly, or not at all.

Run it with `$(tools/environment numpyro)/bin/python`. For a case called NAME, the file holds NAME/draws, with the axes
[chains, draws], and NAME/expected: R-hat, the bulk and tail effective sample sizes, and the standard errors of the mean
and of the standard deviation.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from arviz_stats.base import array_stats
from scipy import signal, stats

FILE = Path(__file__).resolve().parents[2] / "tests" / "api" / "mcmc" / "reference.npz"

Array = Any


def r_hat_of_one_chain(draws: Array) -> float:
    """ArviZ wants two chains before it splits them, so it is given the halves' scores."""
    halves = draws.reshape(2, -1)
    ranks = [stats.rankdata(each, axis=None).reshape(2, -1) for each in (halves, abs(halves - np.median(halves)))]
    scores = [stats.norm.ppf((each - 3 / 8) / (draws.size + 1 / 4)) for each in ranks]
    return max(float(array_stats.rhat(each, method="identity")) for each in scores)


def diagnostics(draws: Array) -> list[float]:
    half = draws.shape[1] // 2
    if any((np.ptp(part, axis=1) == 0).any() for part in (draws[:, :half], draws[:, -half:])):
        return [np.nan] * 5  # ArviZ gives numbers for a chain that is stuck, and Reel does not.
    return [
        r_hat_of_one_chain(draws) if len(draws) == 1 else array_stats.rhat(draws, method="rank"),
        array_stats.ess(draws, method="bulk"),
        array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
        array_stats.mcse(draws, method="mean"),
        array_stats.mcse(draws, method="sd"),
    ]


def cases() -> dict[str, Array]:
    random = np.random.default_rng(0)

    def autoregressive(correlation: float, chains: int, draws: int) -> Array:
        return signal.lfilter([1], [1, -correlation], random.normal(size=(chains, draws)))

    stuck = autoregressive(0.3, 3, 60)
    stuck[1] = 0.25
    with_nan = autoregressive(0, 2, 10)
    with_nan[1, 3] = np.nan
    return {
        "independent": autoregressive(0, 4, 100),
        "slow": autoregressive(0.99, 3, 400),
        "antithetic": autoregressive(-0.7, 2, 100),
        "odd length": autoregressive(0.5, 3, 101),
        "one chain": autoregressive(0.6, 1, 200),
        "different means": autoregressive(0.2, 2, 200) + np.array([[0], [2]]),
        "different scales": autoregressive(0, 2, 100) * np.array([[1], [5]]),
        "heavy tails": random.standard_cauchy((2, 100)),
        "ties": np.round(autoregressive(0.7, 4, 60)),
        "one stuck chain": stuck,
        "three draws": autoregressive(0, 2, 3),
        "four draws": autoregressive(0, 4, 4),
        "eleven draws": autoregressive(0.5, 2, 11),
        "nan": with_nan,
    }


def main() -> None:
    warnings.simplefilter("ignore")
    arrays = {}
    for name, draws in cases().items():
        arrays[f"{name}/draws"] = draws.astype(np.float32)
        arrays[f"{name}/expected"] = np.array(diagnostics(arrays[f"{name}/draws"].astype(np.float64)))
    np.savez_compressed(FILE, **arrays)


if __name__ == "__main__":
    main()
