"""How the Python peers are timed: the method of benchmarks/measure.cc."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

SHORTEST_BLOCK_MS = 2

# Takes so many steps, and waits for them to finish.
Run = Callable[[int], object]


def memory_mb(field: str) -> float:
    """A figure of this process: VmRSS is resident now, and VmHWM is the most that ever was."""
    words = Path("/proc/self/status").read_text().split()
    return int(words[words.index(f"{field}:") + 1]) * 1024 / 1e6


def time_ms(run: Run, steps: int = 1) -> float:
    start = time.perf_counter()
    run(steps)
    return (time.perf_counter() - start) * 1e3


def warm_up(run: Run, budget_ms: float) -> int:
    """Returns the number of steps that fill a block."""
    block, spent_ms = 1, 0.0
    while spent_ms < budget_ms:
        block_ms = time_ms(run, block)
        spent_ms += block_ms
        if block_ms < SHORTEST_BLOCK_MS:
            block *= 2
    return block


def median_step_ms(run: Run, seconds: float) -> float:
    if (step_ms := time_ms(run)) >= seconds * 1e3:
        return step_ms
    block = warm_up(run, seconds * 1e3 / 5)
    blocks_ms: list[float] = []
    while sum(blocks_ms) < seconds * 1e3:
        blocks_ms.append(time_ms(run, block))
    return statistics.median(blocks_ms) / block
