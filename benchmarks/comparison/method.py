"""The method: prove that a peer does the same work as Reel, then time the two in alternation."""

import array
import contextlib
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from peer_process import PeerEndedError, start_peer
from peers import WORKLOADS, Peer
from programs import ComparisonError, output_of, reel_bench

# Sums of f32 values differ by their order. The absolute bound is for results that happen to lie near 0.
# On a GPU both sides round the factors of products to TF32's 11 bits, or in mixed precision to bf16's 8.
RELATIVE_TOLERANCE = {"f32": 1e-4, "tf32": 2**-9, "bf16": 2**-6}
ABSOLUTE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Settings:
    modes: Sequence[str]
    threads: int
    rounds: int
    seconds: float
    device: str
    batch: int | None
    width: int | None

    def sizes(self) -> list[str]:
        """The options that change a workload."""
        return [f"--{name}={size}" for name, size in [("batch", self.batch), ("width", self.width)] if size]

    def precision(self, workload: str) -> str:
        return "f32" if self.device == "cpu" else "bf16" if WORKLOADS[workload].is_for_gpus else "tf32"

    def reel_options(self, mode: str) -> list[str]:
        return [f"--mode={mode}", f"--threads={self.threads}", f"--device={self.device}", *self.sizes()]


@dataclass(frozen=True)
class Side:
    """One program, and its measurement in each round."""

    name: str
    eager: bool
    measure: Callable[[], dict[str, float]]
    version: str = ""
    rounds: list[dict[str, float]] = field(default_factory=list)

    def median(self, figure: str) -> float:
        return statistics.median(measured[figure] for measured in self.rounds)


@dataclass(frozen=True)
class Comparison:
    """One workload, with a side for each of Reel's modes and for each peer."""

    workload: str
    reel: list[Side]
    peers: list[Side]

    def rival(self, reel: Side) -> Side:
        """The fastest eager peer for eager Reel, and the fastest of all for traced Reel."""
        peers = (peer for peer in self.peers if peer.eager or not reel.eager)
        return min(peers, key=lambda peer: peer.median("step_ms"))

    def ratios(self, reel: Side) -> list[float]:
        """Reel's time over its rival's, round by round."""
        pairs = zip(reel.rounds, self.rival(reel).rounds, strict=True)
        return [ours["step_ms"] / theirs["step_ms"] for ours, theirs in pairs]


def require_agreement(label: str, ours: Sequence[float], theirs: Sequence[float], precision: str) -> None:
    if len(ours) != len(theirs):
        raise ComparisonError(f"{label} is not the same work: it gives {len(theirs)} results, and Reel {len(ours)}")
    for index, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        if not math.isclose(our, their, rel_tol=RELATIVE_TOLERANCE[precision], abs_tol=ABSOLUTE_TOLERANCE):
            raise ComparisonError(f"{label} is not the same work: its result {index} is {their}, and Reel's is {our}")
    largest = max(abs(our - their) for our, their in zip(ours, theirs, strict=True))
    print(f"{label}: five steps agree with Reel's; the largest difference is {largest:.1e}", file=sys.stderr)


def export(workload: str, mode: str, scratch: Path, settings: Settings) -> Sequence[float]:
    """Leaves Reel's starting point in `scratch`/MODE/WORKLOAD, and returns the results of its first five steps."""
    output_of([*reel_bench(), workload, *settings.reel_options(mode), f"--export={scratch / mode}"])
    return array.array("d", (scratch / mode / workload / "results.f64").read_bytes())


def reel_side(workload: str, mode: str, settings: Settings) -> Side:
    """It runs in a new process in each round, so each of its first steps has cold caches."""
    options = ["--json", *settings.reel_options(mode), f"--seconds={settings.seconds}"]

    def measure() -> dict[str, float]:
        with tempfile.TemporaryDirectory(prefix="reel-kernels-") as cache:
            return dict(json.loads(output_of(["env", f"REEL_CACHE={cache}", *reel_bench(), workload, *options])))

    return Side(f"Reel {mode}", mode == "eager", measure)


@contextlib.contextmanager
def proven_peer_side(peer: Peer, folder: Path, expected: Sequence[float], settings: Settings) -> Iterator[Side]:
    """Starts the peer from the export in `folder`, which is named after the workload."""
    with start_peer([*peer.command(), folder.name, folder, str(settings.threads)]) as process:
        first = process.receive()
        require_agreement(f"{folder.name} on {peer.name}", expected, first["results"], settings.precision(folder.name))

        def measure() -> dict[str, float]:
            return {"first_step_ms": first["first_step_ms"], **process.measure(settings.seconds)}

        yield Side(peer.name, peer.eager, measure, first["version"])


def time_in_alternation(workload: str, sides: list[Side], rounds: int) -> None:
    """The order turns round, so that a drift favours no side."""
    for number in range(1, rounds + 1):
        for side in sides if number % 2 else reversed(sides):
            side.rounds.append(side.measure())
        times = "; ".join(f"{side.name} {side.rounds[-1]['step_ms']:.4g} ms" for side in sides)
        print(f"{workload}, round {number} of {rounds}: {times}", file=sys.stderr)


def compare_workload(workload: str, settings: Settings) -> Comparison:
    """Nothing is timed until every side has given the results of eager Reel."""
    traced = "traced" in settings.modes
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="reel-compare-")))
        expected = export(workload, "eager", scratch, settings)
        if traced:
            require_agreement(
                f"{workload} traced",
                expected,
                export(workload, "traced", scratch, settings),
                settings.precision(workload),
            )
        peers = []
        for peer in WORKLOADS[workload].peers_on(settings.device):
            if not (peer.eager or traced):
                continue
            try:
                peers.append(
                    stack.enter_context(proven_peer_side(peer, scratch / "eager" / workload, expected, settings))
                )
            except PeerEndedError as error:
                # The CPU's peers are pinned, but a GPU host may lack JAX or a compiler.
                if settings.device == "cpu" or peer.eager:
                    raise
                print(f"{workload}: {peer.name} is left out: {error}", file=sys.stderr)
        reel = [reel_side(workload, mode, settings) for mode in settings.modes]
        time_in_alternation(workload, [*reel, *peers], settings.rounds)
    return Comparison(workload, reel, peers)
