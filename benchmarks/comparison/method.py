"""The method: prove that the peers do the same work as Reel, screen them, and time the contenders in alternation."""

import contextlib
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from peers import WORKLOADS
from programs import ComparisonError
from screening import Screener, Screening, earlier_trials
from settings import Settings
from sides import Side, export, reel_side, require_agreement


def paired_ratios(ours: Side, theirs: Side) -> list[float]:
    """One side's time over the other's, round by round."""
    return [our["step_ms"] / their["step_ms"] for our, their in zip(ours.rounds, theirs.rounds, strict=True)]


@dataclass(frozen=True)
class Comparison:
    """One workload, with a side for each of Reel's modes and for each contender."""

    workload: str
    reel: list[Side]
    peers: list[Side]
    screening: Screening
    # The same work in f32, in each of Reel's modes, if the workload has a baseline.
    baselines: list[Side]

    def rivals(self, reel: Side) -> list[Side]:
        """The eager peers for eager Reel, and all for traced Reel."""
        return [peer for peer in self.peers if not peer.is_yardstick and (peer.eager or not reel.eager)]

    def rival(self, reel: Side) -> Side:
        return min(self.rivals(reel), key=lambda peer: peer.median("step_ms"))

    def ratios(self, reel: Side) -> list[float]:
        return paired_ratios(reel, self.rival(reel))


def time_in_alternation(workload: str, sides: list[Side], settings: Settings) -> None:
    """The order turns round, so that a drift favours no side."""
    for number in range(1, settings.rounds + 1):
        for side in sides if number % 2 else reversed(sides):
            side.rounds.append(side.measure(settings.seconds_of(workload)))
        times = "; ".join(f"{side.name} {side.rounds[-1]['step_ms']:.4g} ms" for side in sides)
        print(f"{workload}, round {number} of {settings.rounds}: {times}", file=sys.stderr)


def screen_workload(workload: str, settings: Settings) -> Screening:
    """Tries every peer, whatever earlier runs found."""
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="reel-compare-")))
        screener = Screener(export(workload, "eager", scratch, settings), settings, stack)
        screener.run(earlier={})
    return screener.screening


def compare_workload(workload: str, settings: Settings) -> Comparison:
    """No side is timed until it has given the results of eager Reel."""
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="reel-compare-")))
        start = export(workload, "eager", scratch, settings)
        if "traced" in settings.modes:
            require_agreement("traced Reel", start, export(workload, "traced", scratch, settings).results, settings)

        screener = Screener(start, settings, stack)
        screener.run(earlier_trials(workload, settings))
        screening = screener.screening
        peers = [screener.sides[name] for name in screening.contenders()]
        reel = [reel_side(workload, mode, settings) for mode in settings.modes_of(workload)]
        baseline = WORKLOADS[workload].baseline
        baselines = [reel_side(workload, mode, settings, baseline) for mode in settings.modes_of(workload) if baseline]
        comparison = Comparison(workload, reel, peers, screening, baselines)
        if not all(map(comparison.rivals, reel)):
            raise ComparisonError(f"no contender could run; these failed: {'; '.join(screening.failures)}")
        time_in_alternation(workload, [*baselines, *reel, *peers], settings)
    return comparison
