"""Measures NUTS's effective samples per second on the eight-schools model, beside NumPyro, and prints the ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats
from programs import ROOT, ComparisonError, built, output_of, python_peer
from report import table

METHODS = ["sequential", "parallel", "vectorized"]

# By quadrature.
POSTERIOR_MEANS = {"mu": 4.397, "tau": 3.598}

TIMES = {"whole": "with start-up", "sampling": "without start-up"}

LEGEND = """\
The ratio is Reel's effective samples per second over those of NumPyro's best method, so higher is better: the median of
the rounds, whose lowest and highest are the spread. The effective size is ArviZ's bulk one, of the worst parameter.
With start-up, the time is that of Reel's whole process, and of NumPyro's until it has its draws. Without, it is that of
Reel's call of `nuts`, which still traces and compiles, and of NumPyro's second run. All times include warm-up."""


@dataclass(frozen=True)
class Round:
    effective_size: float
    seconds: dict[str, float]  # By the keys of TIMES.

    def rate(self, kind: str) -> float:
        return self.effective_size / self.seconds[kind]


def time_reel(options: Sequence[str]) -> dict[str, float]:
    program = built("//examples:eight_schools")
    began = time.perf_counter()
    output = output_of([program, *options])
    return {"whole": time.perf_counter() - began, "sampling": float(output.rpartition(":")[2])}


def time_numpyro(method: str, options: Sequence[str]) -> dict[str, float]:
    command = python_peer("numpyro", "numpyro_nuts.py", method, *options)
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as peer:
        lines = [(time.perf_counter(), json.loads(line)) for line in peer.stdout or ()]
    if peer.returncode != 0:
        raise ComparisonError(f"NumPyro's {method} method ended with status {peer.returncode}")
    return {"whole": lines[0][0] - began, "sampling": lines[1][1]["seconds"]}


def effective_size(side: str, file: Path) -> float:
    """It first proves that the draws are of the right posterior."""
    with np.load(file) as saved:
        draws = {name: saved[name].astype(np.float64) for name in saved}
    for name, expected in POSTERIOR_MEANS.items():
        mean, error = draws[name].mean(), array_stats.mcse(draws[name], method="mean")
        if not abs(mean - expected) < 5 * error:
            raise ComparisonError(f"{side} gives {name} the mean {mean:.3f} ± {error:.3f}, and quadrature {expected}")
    sizes = (array_stats.ess(each, chain_axis=0, draw_axis=1, method="bulk") for each in draws.values())
    return min(float(np.min(each)) for each in sizes)


def measure(methods: Sequence[str], rounds: int, options: Sequence[str]) -> dict[str, list[Round]]:
    """Each round has a seed of its own. The order turns round, so that a drift favours no side."""
    sides: dict[str, Callable[[Sequence[str]], dict[str, float]]] = {"Reel": time_reel}
    sides |= {f"NumPyro, {method}": partial(time_numpyro, method) for method in methods}
    measured: dict[str, list[Round]] = {side: [] for side in sides}
    for number in range(1, rounds + 1):
        for side in sides if number % 2 else reversed(sides):
            with tempfile.TemporaryDirectory(prefix="reel-sampling-") as folder:
                file = Path(folder) / "draws.npz"
                seconds = sides[side]([*options, f"--seed={number}", f"--output={file}"])
                measured[side].append(Round(effective_size(side, file), seconds))
        times = "; ".join(f"{side} {each[-1].seconds['sampling']:.3g} s" for side, each in measured.items())
        print(f"round {number} of {rounds}: {times}", file=sys.stderr)
    return measured


def median_rate(rounds: Sequence[Round], kind: str) -> float:
    return statistics.median(each.rate(kind) for each in rounds)


def ratio_row(measured: dict[str, list[Round]], kind: str) -> list[str]:
    rival = max((side for side in measured if side != "Reel"), key=lambda side: median_rate(measured[side], kind))
    ratios = [
        ours.rate(kind) / theirs.rate(kind) for ours, theirs in zip(measured["Reel"], measured[rival], strict=True)
    ]
    return [TIMES[kind], rival, f"{statistics.median(ratios):.3g}", f"{min(ratios):.3g} to {max(ratios):.3g}"]


def side_row(side: str, rounds: Sequence[Round]) -> list[str]:
    row = [side, f"{statistics.median(each.effective_size for each in rounds):.0f}"]
    for kind in TIMES:
        row += [f"{statistics.median(each.seconds[kind] for each in rounds):.3g} s", f"{median_rate(rounds, kind):.0f}"]
    return row


def report(measured: dict[str, list[Round]]) -> str:
    headings = ["program", "effective size", *(cell for name in TIMES.values() for cell in (name, "per second"))]
    ratios = table(["time", "peer", "ratio", "spread"], [ratio_row(measured, kind) for kind in TIMES])
    sides = table(headings, [side_row(side, rounds) for side, rounds in measured.items()])
    return "\n\n".join([ratios, LEGEND, sides])


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/compare-sampling", description=__doc__)
    parser.add_argument("--method", choices=METHODS, help="how NumPyro runs its chains (default: each way)")
    counts = {"chains": 4, "warmup": 1000, "draws": 1000, "threads": len(os.sched_getaffinity(0)), "rounds": 5}
    for name, default in counts.items():
        parser.add_argument(f"--{name}", type=int, default=default, help="default: %(default)s")
    parser.add_argument("--target-acceptance", type=float, default=0.8, help="default: %(default)s")
    arguments = parser.parse_args()
    for name in counts:
        least = 100 if name in ("warmup", "draws") else 1
        if getattr(arguments, name) < least:
            parser.error(f"--{name} must be at least {least}")
    options = [f"--{name}={getattr(arguments, name)}" for name in counts if name != "rounds"]
    options.append(f"--target-acceptance={arguments.target_acceptance}")
    print(report(measure([arguments.method] if arguments.method else METHODS, arguments.rounds, options)))
    print(f"\n{' '.join(options)} --rounds={arguments.rounds}, in f32.")


if __name__ == "__main__":
    try:
        main()
    except ComparisonError as error:
        sys.exit(f"benchmarks/compare-sampling: {error}")
