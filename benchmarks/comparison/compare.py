"""Times Reel beside its peers, after proving that they do the same work, and prints the ratios."""

import argparse
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from chart import chart
from method import compare_workload, screen_workload
from peers import WORKLOADS
from programs import ComparisonError, gpu_peer, memory_rate_program, output_of, python_peer, reel_bench
from report import report, screening_report
from settings import Settings, group_of

Outcome = TypeVar("Outcome")

# With fewer, one disturbed round on a shared machine moves the median.
FEWEST_ROUNDS = 5

MODES = ["eager", "traced"]


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="benchmarks/compare", description=__doc__)
    names = f"{', '.join(WORKLOADS)}; or a group: networks, loops from rk4 on, dtypes from matmul-f64 on"
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"{names} (default: networks and loops)")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="cuda uses python3's PyTorch and JAX")
    parser.add_argument("--mode", choices=MODES, help="how Reel runs (default: both, but loops and dtypes only traced)")
    parser.add_argument("--threads", type=int, help="default: every core, but one for loops and dtypes")
    parser.add_argument("--batch", type=int, help="examples, steps of a loop, bodies or tokens, in place of the usual")
    parser.add_argument("--width", type=int, help="of the perceptrons, lstm, gpt-small, the grids and the matrices")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the ratios")
    parser.add_argument("--rounds", type=int, default=FEWEST_ROUNDS, help="default, and least: %(default)s")
    parser.add_argument("--seconds", type=float, help="for each side in each round (default: 1, but 0.2 for dtypes)")
    parser.add_argument("--screen", action="store_true", help="only screen the peers, all of them, for later runs")
    parser.add_argument("--cold", action="store_true", help="keep no screening or compiled code between runs")
    return parser


def checked_settings(arguments: argparse.Namespace, parser: argparse.ArgumentParser) -> Settings:
    if any(number is not None and number < 1 for number in (arguments.threads, arguments.batch, arguments.width)):
        parser.error("--threads, --batch and --width must be at least 1")
    if arguments.chart and not arguments.chart.parent.is_dir():
        parser.error(f"--chart: there is no folder {arguments.chart.parent}")
    if arguments.rounds < FEWEST_ROUNDS:
        parser.error(f"--rounds must be at least {FEWEST_ROUNDS}")
    if arguments.seconds is not None and not 0 < arguments.seconds < math.inf:
        parser.error("--seconds must be a finite number above 0")
    if arguments.screen and (arguments.chart or arguments.device == "cuda"):
        parser.error("--screen draws no chart, and is only for the CPU")
    modes = [arguments.mode] if arguments.mode else MODES
    timing = arguments.threads, arguments.rounds, arguments.seconds
    return Settings(modes, *timing, arguments.device, arguments.batch, arguments.width, arguments.cold)


def chosen_workloads(names: list[str], settings: Settings, parser: argparse.ArgumentParser) -> list[str]:
    known = [name for name in WORKLOADS if settings.peers_of(name)]
    suitable = [name for name in known if settings.device == "cuda" or not WORKLOADS[name].is_for_gpus]
    chosen = []
    for name in names:
        members = [each for each in suitable if WORKLOADS[each].group == name]
        if not members and name not in known:
            how = f"{' or '.join(settings.modes)} on {settings.device}"
            parser.error(f"there is no workload called '{name}' to compare {how}; there are {', '.join(known)}")
        chosen += members or [name]
    return list(dict.fromkeys(chosen)) or [name for name in suitable if group_of(name).runs_by_default]


def gemm_rates(workloads: list[str], settings: Settings) -> list[float]:
    """In GFLOP/s, with each BLAS. There are none if no workload needs them."""
    needy = [name for name in workloads if WORKLOADS[name].flops]
    if not needy or settings.sizes():
        return []
    script = ["gemm.py", str(settings.threads_of(needy[0])), settings.device]
    if settings.device == "cuda":
        return [float(output_of(gpu_peer(*script)))]
    return [float(output_of(python_peer("pytorch", *script, openblas=openblas))) for openblas in (False, True)]


def read_rates(workloads: list[str]) -> list[float]:
    """In GB/s. There is none if no workload needs it."""
    return [float(output_of(memory_rate_program()))] if any(WORKLOADS[name].weight_bytes for name in workloads) else []


def for_each(
    workloads: list[str], run: Callable[[str, Settings], Outcome], settings: Settings
) -> tuple[dict[str, Outcome], list[str]]:
    """The outcomes, and the errors. One workload's error does not cost the measurements of the others."""
    outcomes, errors = {}, []
    for name in workloads:
        try:
            outcomes[name] = run(name, settings)
        except ComparisonError as error:
            errors.append(f"{name}: {error}")
            print(errors[-1], file=sys.stderr)
    return outcomes, errors


def compare(workloads: list[str], settings: Settings, chart_file: Path | None) -> list[str]:
    """Prints the report, and returns the errors."""
    # The machine's rates are the best seen before and after, since a busy moment can only lower them.
    gemm, read = gemm_rates(workloads, settings), read_rates(workloads)
    outcomes, errors = for_each(workloads, compare_workload, settings)
    if comparisons := list(outcomes.values()):
        gemm, read = gemm + gemm_rates(workloads, settings), read + read_rates(workloads)
        print(report(comparisons, settings, max(gemm, default=None), max(read, default=None)))
        if chart_file:
            chart_file.write_text(chart(comparisons))
    return errors


def main() -> None:
    parser = command_line()
    arguments = parser.parse_args()
    settings = checked_settings(arguments, parser)
    workloads = chosen_workloads(arguments.workloads, settings, parser)
    reel_bench()  # If the build fails, no workload can run.
    if arguments.screen:
        screenings, errors = for_each(workloads, screen_workload, settings)
        print(screening_report(screenings), end="")
    else:
        errors = compare(workloads, settings, arguments.chart)
    if errors:
        raise ComparisonError("\n".join(errors))


if __name__ == "__main__":
    try:
        main()
    except ComparisonError as error:
        sys.exit(f"benchmarks/compare: {error}")
