"""The report: Markdown tables of the comparisons, and what they were measured on."""

import os
import statistics
import subprocess

import targets
from method import Comparison, paired_ratios
from peers import WORKLOADS
from programs import IS_PACKED, ROOT, compiler, output_of, processor, reel_bench
from screening import Screening
from settings import Settings
from sides import Side

RATIO_HEADINGS = ["workload", "mode", "peer", "ratio", "spread", "target", "step", "over C++", "first step over JAX's"]

RATIO_LEGEND = f"""\
The ratio is Reel's time over the peer's: the median of the rounds, whose lowest and highest are the spread.
The peer is the fastest eager one for eager Reel, and the fastest in any mode for traced Reel.
The target over plain C++ is {targets.OVER_PLAIN_CPP}, and over JAX's first step {targets.OVER_FIRST_STEP_OF_JAX}."""

BASELINE_HEADINGS = ["workload", "mode", "over Reel's f32", "spread", "target", "step"]

SIDE_HEADINGS = ["workload", "program", "step", "first step", "peak MB", "share of GEMM rate", "share of read rate"]

SIDE_LEGEND = """\
These are medians of the rounds, but a peer's first step is measured once. A first step includes any tracing and
compiling. It is given only if the program started alone and with cold caches, as all do with --cold. The peak is the
resident memory of the whole process, less, for a Python peer, that of the idle interpreter with its imports. On a GPU
it is the most that tensors held there. The read rate is that at which one thread reads memory, and a step's share of it
counts only the weights."""

SCREENING_HEADINGS = ["workload", "peer", "step", "first step", "outcome"]

SCREENING_LEGEND = """\
This is the screening. Only the contenders take part in the rounds. torch.compile is tried with the BLAS that was faster
in eager mode. A library that was far behind in an earlier run is tried again only by --screen and --cold."""


def with_unit(ms: float) -> str:
    if ms < 1e-3:
        return f"{ms * 1e6:.1f} ns"
    if ms < 1:
        return f"{ms * 1e3:.1f} us"
    return f"{ms:.2f} ms" if ms < 1e3 else f"{ms / 1e3:.2f} s"


def _ratio_row(comparison: Comparison, reel: Side, settings: Settings, gemm_gflops: float | None) -> list[str]:
    peer, ratios = comparison.rival(reel), comparison.ratios(reel)
    return [
        comparison.workload,
        "eager" if reel.eager else "traced",
        peer.name,
        f"{statistics.median(ratios):.3g}",
        f"{min(ratios):.3g} to {max(ratios):.3g}",
        targets.ratio_target(comparison, reel, settings, gemm_gflops),
        " / ".join(with_unit(side.median("step_ms")) for side in (reel, peer)),
        targets.over_plain_cpp(comparison, reel),
        targets.over_first_step_of_jax(comparison, reel),
    ]


def _baseline_row(workload: str, reel: Side, baseline: Side, settings: Settings) -> list[str]:
    ratios = paired_ratios(reel, baseline)
    return [
        workload,
        "eager" if reel.eager else "traced",
        f"{statistics.median(ratios):.3g}",
        f"{min(ratios):.3g} to {max(ratios):.3g}",
        targets.f32_target(workload, statistics.median(ratios), settings),
        " / ".join(with_unit(side.median("step_ms")) for side in (reel, baseline)),
    ]


def _side_row(
    workload: str, side: Side, settings: Settings, gemm_gflops: float | None, read_gbs: float | None
) -> list[str]:
    share = targets.gemm_share(workload, side, settings, gemm_gflops)
    weights_gbs = WORKLOADS[workload].weight_bytes / side.median("step_ms") / 1e6
    return [
        workload,
        side.name,
        with_unit(side.median("step_ms")),
        with_unit(side.median("first_step_ms")) if "first_step_ms" in side.rounds[0] else "",
        f"{side.median('peak_mb'):.0f}",
        f"{share:.0%}" if share else "",
        f"{weights_gbs / read_gbs:.0%}" if weights_gbs and read_gbs else "",
    ]


def _screening_rows(workload: str, screening: Screening) -> list[list[str]]:
    return [
        [
            workload,
            name,
            with_unit(trial.step_ms),
            with_unit(trial.first_step_ms) if trial.first_step_ms else "",
            "contender"
            if name in screening.contenders()
            else "from an earlier run"
            if trial.is_from_earlier_run
            else "",
        ]
        for name, trial in screening.trials.items()
    ]


def table(headings: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _processor() -> str:
    fields = processor()
    vectors = [name for name in ("avx2", "avx512f", "amx_tile") if name in fields["flags"].split()]
    return ", ".join([fields["model name"], f"{len(os.sched_getaffinity(0))} cores", *vectors])


def _own_versions() -> list[str]:
    if IS_PACKED:
        return [f"Reel {(ROOT / 'REVISION').read_text().strip()}"]
    command = ["git", "describe", "--always", "--dirty"]
    revision = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout.strip()
    return [f"Reel {revision or '(no git)'}", f"g++ {output_of([compiler(), '-dumpfullversion'])}"]


def screening_report(screenings: dict[str, Screening]) -> str:
    """Its paragraphs each follow an empty line."""
    rows = [row for name, screening in screenings.items() for row in _screening_rows(name, screening)]
    failures = [
        f"- **{peer} could not run {workload}:** {reason}"
        for workload, screening in screenings.items()
        for peer, reason in screening.failures.items()
    ]
    paragraphs = [table(SCREENING_HEADINGS, rows), SCREENING_LEGEND] if rows else []
    return "".join(f"\n{paragraph}\n" for paragraph in [*paragraphs, "\n".join(failures)] if paragraph)


def report(comparisons: list[Comparison], settings: Settings, gemm_gflops: float | None, read_gbs: float | None) -> str:
    ratios = [_ratio_row(each, reel, settings, gemm_gflops) for each in comparisons for reel in each.reel]
    sides = [
        _side_row(each.workload, side, settings, gemm_gflops, read_gbs)
        for each in comparisons
        for side in each.reel + each.peers
    ]
    baselines = [
        _baseline_row(each.workload, reel, baseline, settings)
        for each in comparisons
        for reel, baseline in zip(each.reel, each.baselines, strict=False)
    ]
    baseline_table = f"\n{table(BASELINE_HEADINGS, baselines)}\n" if baselines else ""
    peer_versions = {peer.version for each in comparisons for peer in each.peers}
    versions = [*_own_versions(), *sorted(peer_versions)]
    hardware = (
        _processor() if settings.device == "cpu" else "; ".join(output_of([*reel_bench(), "--devices"]).splitlines())
    )
    gemm = f"; 2048^3 f32 GEMM at {gemm_gflops:.0f} GFLOP/s" if gemm_gflops else ""
    read = f"; one thread reads memory at {read_gbs:.1f} GB/s" if read_gbs else ""
    threads = (
        f"--threads {settings.threads}" if settings.threads else "a thread for each core for the networks, else one;"
    )
    seconds = " or ".join(sorted({f"{settings.seconds_of(each.workload):g}" for each in comparisons}))
    sizes = "".join(f" {size}" for size in settings.sizes())
    return f"""
{table(RATIO_HEADINGS, ratios)}

{RATIO_LEGEND}
{baseline_table}
{table(SIDE_HEADINGS, sides)}

{SIDE_LEGEND}
{screening_report({each.workload: each.screening for each in comparisons})}
- Hardware: {hardware}{gemm}{read}
- Versions: {", ".join(versions)}
- Settings: {threads} --rounds {settings.rounds} --seconds {seconds}{sizes}"""
