"""What the user asked to compare, and what that means for one workload."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from peers import GROUPS, WORKLOADS, Group, Peer


def group_of(workload: str) -> Group:
    return GROUPS[WORKLOADS[workload].group]


@dataclass(frozen=True)
class Settings:
    modes: Sequence[str]
    # None for each workload's own number, as for `seconds`.
    threads: int | None
    rounds: int
    seconds: float | None
    device: str
    batch: int | None
    width: int | None
    # Whether to keep nothing from one run to the next: neither compiled code nor screenings.
    cold: bool

    def sizes(self) -> list[str]:
        """The options that change a workload."""
        return [f"--{name}={size}" for name, size in [("batch", self.batch), ("width", self.width)] if size]

    def keeps_work(self) -> bool:
        """On a GPU the peers are the host's own, and may change between runs."""
        return self.device == "cpu" and not self.cold

    def threads_of(self, workload: str) -> int:
        return self.threads or group_of(workload).threads or len(os.sched_getaffinity(0))

    def seconds_of(self, workload: str) -> float:
        return self.seconds or group_of(workload).seconds

    def precision(self, workload: str) -> str:
        if self.device == "cpu":
            return WORKLOADS[workload].precision
        return "bf16" if WORKLOADS[workload].is_for_gpus else "tf32"

    def peers_of(self, workload: str) -> list[Peer]:
        return [peer for peer in WORKLOADS[workload].peers_on(self.device) if peer.eager or "traced" in self.modes]

    def modes_of(self, workload: str) -> list[str]:
        """Eager Reel is timed only beside an eager peer, which the loops lack."""
        has_eager_peer = any(peer.eager for peer in self.peers_of(workload))
        wanted = self.modes if len(self.modes) == 1 else group_of(workload).modes
        return [mode for mode in wanted if mode == "traced" or has_eager_peer]

    def reel_options(self, workload: str, mode: str) -> list[str]:
        return [f"--mode={mode}", f"--threads={self.threads_of(workload)}", f"--device={self.device}", *self.sizes()]
