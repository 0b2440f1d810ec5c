"""The programs that are timed. A peer becomes one only by proving that it does the same work as Reel."""

import array
import contextlib
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from peer_process import start_peer
from peers import WORKLOADS, Peer
from programs import ComparisonError, cache_folder, digest_of, output_of, processor_kind, reel_bench
from settings import Settings

# Relative and absolute. Sums differ by their order. The absolute bound is for results that happen to lie near 0.
# On a GPU both sides round the factors of products to TF32's 11 bits, or in mixed precision to bf16's 8.
TOLERANCES = {
    "f64": (1e-9, 1e-11),
    "f32": (1e-4, 1e-6),
    "tf32": (2**-9, 1e-6),
    "bf16": (2**-6, 1e-6),
    # A random matrix can have a condition number of 10^6, and eigenvalues that lie as close together.
    "f64, ill-conditioned": (1e-8, 1e-9),
    "f32, long sums": (1e-4, 2e-5),
    # One unit in the last place, or the error of an f32 sum of 1,024 terms.
    "bf16 product": (2**-7, 1e-4),
    # A mean over many tokens.
    "bf16 loss": (2**-10, 0),
    # The logits' standard deviation is 0.45. Each of 30 layers rounds its activations, to bf16 or to 8 bits.
    "narrow logits": (0, 0.06),
}


class DisagreementError(ComparisonError):
    """Two programs give different results. Either may be wrong, so neither is timed."""


@dataclass(frozen=True)
class Side:
    """One program, and its measurement in each round."""

    name: str
    eager: bool
    # Times it for so many seconds. There is a first_step_ms only if that step had cold caches and an idle processor.
    measure: Callable[[float], dict[str, float]]
    version: str = ""
    is_yardstick: bool = False
    rounds: list[dict[str, float]] = field(default_factory=list)

    def median(self, figure: str) -> float:
        return statistics.median(measured[figure] for measured in self.rounds)


@dataclass(frozen=True)
class Export:
    """Reel's starting point for a workload, and the results of its first five steps."""

    workload: str
    folder: Path
    results: Sequence[float]


def export(workload: str, mode: str, scratch: Path, settings: Settings) -> Export:
    output_of([*reel_bench(), workload, *settings.reel_options(workload, mode), f"--export={scratch / mode}"])
    folder = scratch / mode / workload
    return Export(workload, folder, array.array("d", (folder / "results.f64").read_bytes()))


def require_agreement(name: str, start: Export, theirs: Sequence[float], settings: Settings) -> None:
    label, ours = f"{start.workload} on {name}", start.results
    if len(ours) != len(theirs):
        raise DisagreementError(f"{label} is not the same work: it gives {len(theirs)} results, and Reel {len(ours)}")
    if WORKLOADS[start.workload].has_free_signs:
        ours, theirs = [abs(our) for our in ours], [abs(their) for their in theirs]
    relative, absolute = TOLERANCES[settings.precision(start.workload)]
    for index, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        if not math.isclose(our, their, rel_tol=relative, abs_tol=absolute):
            raise DisagreementError(f"{label} is not the same work: its result {index} is {their}, and Reel's is {our}")
    largest = max(abs(our - their) for our, their in zip(ours, theirs, strict=True))
    print(f"{label}: five steps agree with eager Reel's; the largest difference is {largest:.1e}", file=sys.stderr)


def reel_side(workload: str, mode: str, settings: Settings, baseline: str | None = None) -> Side:
    """It runs in a new process in each round, so each of its first steps has cold caches.

    A `baseline` runs in place of the workload, with the same options.
    """
    command = [*reel_bench(), baseline or workload, "--json", *settings.reel_options(workload, mode)]

    def measure(seconds: float) -> dict[str, float]:
        with tempfile.TemporaryDirectory(prefix="reel-kernels-") as cache:
            return dict(json.loads(output_of(["env", f"REEL_CACHE={cache}", *command, f"--seconds={seconds}"])))

    return Side(f"Reel {mode}{', f32' if baseline else ''}", mode == "eager", measure)


class StartingPeer:
    """A peer that is taking its first five steps. It runs until `stack` closes."""

    def __init__(self, peer: Peer, start: Export, settings: Settings, stack: contextlib.ExitStack) -> None:
        self._peer, self._start, self._settings = peer, start, settings
        cache = None
        if peer.keeps_code and settings.keeps_work():
            cache = cache_folder() / f"compiled-{digest_of(processor_kind())}"
            cache.mkdir(exist_ok=True)
        self._has_cold_caches = cache is None
        threads = settings.threads_of(start.workload)
        command = [*peer.command(), start.workload, start.folder, str(threads)]
        self._process = stack.enter_context(start_peer(command, threads, cache))

    def proven_side(self, is_alone: bool) -> Side:
        """Waits for the five steps. `is_alone` says that no other peer has been starting meanwhile."""
        peer, first = self._peer, self._process.receive()
        require_agreement(peer.name, self._start, first["results"], self._settings)
        first_step = {"first_step_ms": first["first_step_ms"]} if is_alone and self._has_cold_caches else {}

        def measure(seconds: float) -> dict[str, float]:
            return {**first_step, **self._process.measure(seconds)}

        return Side(peer.name, peer.eager, measure, first["version"], peer.is_yardstick)
