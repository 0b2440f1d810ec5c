"""Times Reel beside its peers, after proving that they do the same work, and prints the ratios."""

import argparse
import math
import os
import sys
from pathlib import Path

from chart import chart
from method import Settings, compare_workload
from peers import WORKLOADS
from programs import ComparisonError, gpu_peer, output_of, python_peer
from report import report

# With fewer, one disturbed round on a shared machine moves the median.
FEWEST_ROUNDS = 5

MODES = ["eager", "traced"]


def parse_arguments() -> tuple[list[str], Settings, Path | None]:
    parser = argparse.ArgumentParser(prog="benchmarks/compare", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(WORKLOADS)} (default: all that suit the device)"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="cuda uses python3's PyTorch and JAX")
    parser.add_argument("--mode", choices=MODES, help="how Reel runs (default: both)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: every core")
    parser.add_argument("--batch", type=int, help="in place of each workload's own number of examples")
    parser.add_argument("--width", type=int, help="of the layers of the perceptrons, lstm and gpt-small")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the ratios")
    parser.add_argument("--rounds", type=int, default=FEWEST_ROUNDS, help="default, and least: %(default)s")
    parser.add_argument("--seconds", type=float, default=1, help="for each side in each round (default: %(default)s)")
    arguments = parser.parse_args()
    known = [name for name, workload in WORKLOADS.items() if workload.peers_on(arguments.device)]
    for name in arguments.workloads:
        if name not in known:
            parser.error(f"there is no workload called '{name}' on {arguments.device}; there are {', '.join(known)}")
    if any(number is not None and number < 1 for number in (arguments.threads, arguments.batch, arguments.width)):
        parser.error("--threads, --batch and --width must be at least 1")
    if arguments.chart and not arguments.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {arguments.chart.parent}")
    if arguments.rounds < FEWEST_ROUNDS:
        parser.error(f"--rounds must be at least {FEWEST_ROUNDS}")
    if not 0 < arguments.seconds < math.inf:
        parser.error("--seconds must be a finite number above 0")
    modes = [arguments.mode] if arguments.mode else MODES
    suitable = [name for name in known if arguments.device == "cuda" or not WORKLOADS[name].is_for_gpus]
    timing = arguments.threads, arguments.rounds, arguments.seconds
    settings = Settings(modes, *timing, arguments.device, arguments.batch, arguments.width)
    return arguments.workloads or suitable, settings, arguments.chart


def gemm_gflops(settings: Settings) -> float:
    script = ["gemm.py", str(settings.threads), settings.device]
    return float(output_of(python_peer("pytorch", *script) if settings.device == "cpu" else gpu_peer(*script)))


def compare(workloads: list[str], settings: Settings, chart_file: Path | None) -> str:
    # The machine's rate is the best seen around the workloads that need it, since a busy moment can only lower it.
    gemm_rates = [gemm_gflops(settings)]
    comparisons = []
    for name in workloads:
        comparisons.append(compare_workload(name, settings))
        if WORKLOADS[name].flops:
            gemm_rates.append(gemm_gflops(settings))
    if chart_file:
        chart_file.write_text(chart(comparisons))
    return report(comparisons, settings, max(gemm_rates))


if __name__ == "__main__":
    try:
        print(compare(*parse_arguments()))
    except ComparisonError as error:
        sys.exit(f"benchmarks/compare: {error}")
