"""A short timing of every peer, which finds the contenders for the rounds.

A screening is kept, so that a later run need not start a library that was far behind. Closer races are run again.
"""

import contextlib
import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from peers import Peer
from programs import ROOT, ComparisonError, cache_folder, digest_of, processor_kind
from settings import Settings
from sides import DisagreementError, Export, Side, StartingPeer

# A busy moment can only lengthen a time, so the least of the tries counts.
TRIES, SECONDS = 2, 0.15

# The fastest peer is a contender, and so is the second if it is within this factor.
CLOSE_BEHIND = 1.25

FAR_BEHIND = 2


@dataclass(frozen=True)
class Trial:
    step_ms: float
    # None unless the peer started alone and with empty caches.
    first_step_ms: float | None
    is_from_earlier_run: bool = False


@dataclass(frozen=True)
class Screening:
    """What happened to each peer of a workload, by its name."""

    peers: list[Peer]
    trials: dict[str, Trial] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def _ranked(self, peers: Iterable[Peer]) -> list[Peer]:
        """The rivals among these that ran, the fastest first."""
        return sorted((peer for peer in peers if peer.name in self.trials and not peer.is_yardstick), key=self._ms)

    def _ms(self, peer: Peer) -> float:
        return self.trials[peer.name].step_ms

    def _race(self, eager: bool) -> list[Peer]:
        """The race to be the rival of eager Reel, or of traced Reel."""
        return self._ranked(peer for peer in self.peers if peer.eager or not eager)

    def is_far_behind(self, peer: Peer) -> bool:
        """It goes by the best of the peer's library in the peer's mode, which one disturbed trial does not move."""
        kin = self._ranked(each for each in self.peers if (each.library, each.eager) == (peer.library, peer.eager))
        if peer.is_always_timed or not kin:
            return False
        return self._ms(kin[0]) > FAR_BEHIND * self._ms(self._race(peer.eager)[0])

    def faster_blas(self) -> str | None:
        return next((peer.blas for peer in self._race(eager=True) if peer.blas), None)

    def contenders(self) -> list[str]:
        running = [name for name, trial in self.trials.items() if not trial.is_from_earlier_run]
        chosen = {peer.name for peer in self.peers if peer.is_always_timed}
        for eager in True, False:
            race = [peer for peer in self._race(eager) if peer.name in running]
            chosen.update(peer.name for peer in race[:2] if self._ms(peer) <= CLOSE_BEHIND * self._ms(race[0]))
        return [name for name in running if name in chosen]


def _file(workload: str, settings: Settings) -> Path:
    """Another processor, pin, list of peers, thread count or size has another file."""
    pins = [(ROOT / f"tools/envs/{name}.yml").read_text() for name in ("jax", "llamacpp", "mlx", "pytorch")]
    names = [peer.name for peer in settings.peers_of(workload)]
    key = digest_of(processor_kind(), *pins, *names, str(settings.threads_of(workload)), *settings.sizes())
    return cache_folder() / f"screening-{workload}-{key}.json"


def earlier_trials(workload: str, settings: Settings) -> dict[str, Trial]:
    if not settings.keeps_work():
        return {}
    try:
        kept = json.loads(_file(workload, settings).read_text())
    except (FileNotFoundError, json.JSONDecodeError):
        return {}
    return {name: replace(Trial(**trial), is_from_earlier_run=True) for name, trial in kept.items()}


class Screener:
    """Screens the peers of one workload. They go on running until `stack` closes."""

    def __init__(self, start: Export, settings: Settings, stack: contextlib.ExitStack) -> None:
        self._start, self._settings, self._stack = start, settings, stack
        self.screening = Screening(settings.peers_of(start.workload))
        self.sides: dict[str, Side] = {}

    def run(self, earlier: dict[str, Trial]) -> None:
        history = Screening(self.screening.peers, earlier)
        due = []
        for peer in history.peers:
            if not history.is_far_behind(peer):
                due.append(peer)
            elif peer.name in earlier:
                self.screening.trials[peer.name] = earlier[peer.name]

        # After a first run, the code is compiled and tuned, so peers can share the processor while they start.
        together = bool(earlier)
        self._try([peer for peer in due if peer.is_always_timed], together=False)
        due = [peer for peer in due if not peer.is_always_timed]
        self._try([peer for peer in due if peer.eager], together)
        blas = self.screening.faster_blas()
        self._try([peer for peer in due if not peer.eager and (not blas or peer.blas in (blas, None))], together)

        if self._settings.keeps_work():
            trials = {name: asdict(trial) for name, trial in self.screening.trials.items()}
            _file(self._start.workload, self._settings).write_text(json.dumps(trials, indent=2))

    def _try(self, peers: list[Peer], together: bool) -> None:
        for group in [peers] if together else [[peer] for peer in peers]:
            starting = {}
            for peer in group:
                with self._noting_failure(peer):
                    starting[peer] = StartingPeer(peer, self._start, self._settings, self._stack)
            for peer, started in starting.items():
                with self._noting_failure(peer):
                    self.sides[peer.name] = started.proven_side(is_alone=len(group) == 1)
            for peer in group:
                if peer.name in self.sides:
                    with self._noting_failure(peer):
                        self._time(self.sides[peer.name])

    def _time(self, side: Side) -> None:
        tries = [side.measure(SECONDS) for _ in range(TRIES)]
        step_ms = min(each["step_ms"] for each in tries)
        self.screening.trials[side.name] = Trial(step_ms, tries[0].get("first_step_ms"))
        print(f"{self._start.workload}, screening: {side.name} {step_ms:.4g} ms", file=sys.stderr)

    @contextlib.contextmanager
    def _noting_failure(self, peer: Peer) -> Iterator[None]:
        try:
            yield
        except DisagreementError:
            raise
        except ComparisonError as error:
            self.screening.failures[peer.name] = str(error)
            print(f"{self._start.workload}: {peer.name} cannot run: {error}", file=sys.stderr)
