"""The report: Markdown tables of the comparisons, and what they were measured on."""

import os
import re
import statistics
import subprocess
from pathlib import Path

from method import Comparison, Settings, Side
from peers import WORKLOADS
from programs import IS_PACKED, ROOT, compiler, output_of, reel_bench

RATIO_HEADINGS = ["workload", "mode", "peer", "ratio", "spread", "step"]

RATIO_LEGEND = """\
The ratio is Reel's time over the peer's: the median of the rounds, whose lowest and highest are the spread.
The peer is the fastest eager one for eager Reel, and the fastest in any mode for traced Reel."""

SIDE_HEADINGS = ["workload", "program", "step", "first step", "peak MB", "share of GEMM rate"]

SIDE_LEGEND = """\
These are medians of the rounds, but a peer's first step is measured once. A first step has cold caches, and includes
any tracing and compiling. The peak is the resident memory of the whole process, less, for a Python peer, that of the
idle interpreter with its imports. On a GPU it is the most that tensors held there."""


def _with_unit(ms: float) -> str:
    if ms < 1e-3:
        return f"{ms * 1e6:.1f} ns"
    if ms < 1:
        return f"{ms * 1e3:.1f} us"
    return f"{ms:.2f} ms" if ms < 1e3 else f"{ms / 1e3:.2f} s"


def _ratio_row(comparison: Comparison, reel: Side) -> list[str]:
    peer, ratios = comparison.rival(reel), comparison.ratios(reel)
    return [
        comparison.workload,
        "eager" if reel.eager else "traced",
        peer.name,
        f"{statistics.median(ratios):.3g}",
        f"{min(ratios):.3g} to {max(ratios):.3g}",
        " / ".join(_with_unit(side.median("step_ms")) for side in (reel, peer)),
    ]


def _side_row(workload: str, side: Side, settings: Settings, gemm_gflops: float) -> list[str]:
    flops = 0 if settings.sizes() else WORKLOADS[workload].flops
    return [
        workload,
        side.name,
        _with_unit(side.median("step_ms")),
        _with_unit(side.median("first_step_ms")),
        f"{side.median('peak_mb'):.0f}",
        f"{flops / side.median('step_ms') / 1e6 / gemm_gflops:.0%}" if flops else "",
    ]


def table(headings: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    lines = [headings, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _processor() -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    vectors = [name for name in ("avx2", "avx512f", "amx_tile") if name in fields["flags"].split()]
    return ", ".join([fields["model name"], f"{len(os.sched_getaffinity(0))} cores", *vectors])


def _own_versions() -> list[str]:
    if IS_PACKED:
        return [f"Reel {(ROOT / 'REVISION').read_text().strip()}"]
    command = ["git", "describe", "--always", "--dirty"]
    revision = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout.strip()
    return [f"Reel {revision or '(no git)'}", f"g++ {output_of([compiler(), '-dumpfullversion'])}"]


def report(comparisons: list[Comparison], settings: Settings, gemm_gflops: float) -> str:
    ratios = [_ratio_row(each, reel) for each in comparisons for reel in each.reel]
    sides = [
        _side_row(each.workload, side, settings, gemm_gflops) for each in comparisons for side in each.reel + each.peers
    ]
    peer_versions = {peer.version for each in comparisons for peer in each.peers}
    versions = [*_own_versions(), *sorted(peer_versions)]
    hardware = (
        _processor() if settings.device == "cpu" else "; ".join(output_of([*reel_bench(), "--devices"]).splitlines())
    )
    sizes = "".join(f" {size}" for size in settings.sizes())
    return f"""
{table(RATIO_HEADINGS, ratios)}

{RATIO_LEGEND}

{table(SIDE_HEADINGS, sides)}

{SIDE_LEGEND}

- Hardware: {hardware}; 2048^3 f32 GEMM at {gemm_gflops:.0f} GFLOP/s
- Versions: {", ".join(versions)}
- Settings: --threads {settings.threads} --rounds {settings.rounds} --seconds {settings.seconds:g}{sizes}"""
