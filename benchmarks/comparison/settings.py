"""What the user asked to compare, and what that means for one workload."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from peers import WORKLOADS, Peer


@dataclass(frozen=True)
class Settings:
    modes: Sequence[str]
    # None for each workload's own number.
    threads: int | None
    rounds: int
    seconds: float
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
        return self.threads or (1 if WORKLOADS[workload].is_loop else len(os.sched_getaffinity(0)))

    def precision(self, workload: str) -> str:
        if WORKLOADS[workload].is_loop:
            return "f64"
        return "f32" if self.device == "cpu" else "bf16" if WORKLOADS[workload].is_for_gpus else "tf32"

    def peers_of(self, workload: str) -> list[Peer]:
        return [peer for peer in WORKLOADS[workload].peers_on(self.device) if peer.eager or "traced" in self.modes]

    def modes_of(self, workload: str) -> list[str]:
        """Eager Reel is timed only beside an eager peer, which the loops lack."""
        has_eager_peer = any(peer.eager for peer in self.peers_of(workload))
        return [mode for mode in self.modes if mode == "traced" or has_eager_peer]

    def reel_options(self, workload: str, mode: str) -> list[str]:
        return [f"--mode={mode}", f"--threads={self.threads_of(workload)}", f"--device={self.device}", *self.sizes()]
