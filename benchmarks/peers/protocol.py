"""A Python peer's end of the exchange that comparison/peers.py describes."""

import argparse
import ctypes
import json
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from measure import median_step_ms, memory_mb, time_ms

# Starts one step, and returns its results as arrays of the peer's own kind.
Step = Callable[[], Iterable[Any]]


def command_line(workloads: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("folder", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    return parser


def read_array(path: Path) -> np.ndarray:
    """The elements of a file that `reel-bench --export` wrote."""
    return np.fromfile(path, {".f32": np.float32, ".f64": np.float64, ".i64": np.int64}[path.suffix])


def read_arguments(folder: Path) -> list[np.ndarray]:
    """All the exported inputs with their shapes, in the order of their names."""
    shapes = json.loads((folder / "shapes.json").read_text())
    return [read_array(next(folder.glob(f"{name}.*"))).reshape(shapes[name]) for name in sorted(shapes)]


def find_inputs(folder: Path) -> Path:
    """The file of a model's inputs, which are numbers or tokens."""
    return next(folder.glob("inputs.*"))


def width_of(folder: Path) -> int:
    """The features in a layer of the exported model, or 0 if `--width` does not apply to it."""
    for name, gates in ("hidden1.bias", 1), ("ln_f.bias", 1), ("lstm.bias_ih_l0", 4):
        if (path := folder / f"{name}.f32").exists():
            return len(read_array(path)) // gates
    return 0


def sampled(elements: Any) -> Any:
    """The elements of a result that `reel-bench --export` writes."""
    return elements[:: len(elements) // 4096 | 1]


def keep_freed_memory() -> None:
    """The peers have no cache of CPU buffers, so with malloc's defaults a step can take thousands of page faults."""
    m_trim_threshold, m_mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(m_trim_threshold, 1 << 30)
    libc.mallopt(m_mmap_max, 0)


def preloaded_blas() -> str:
    """Words for the peer's version. The loader only warns of a library that it cannot preload, so this checks."""
    # The compilers that a peer starts have no use for it.
    if "openblas" not in os.environ.pop("LD_PRELOAD", ""):
        return ""
    describe = ctypes.CDLL(None).openblas_get_config
    describe.restype = ctypes.c_char_p
    return f" with OpenBLAS {describe().decode().split()[1]}"


def serve(
    version: str,
    set_up: Callable[[], Step],
    wait: Callable[[Iterable[Any]], object],
    gpu_peak_bytes: Callable[[], int] | None,
) -> None:
    """`wait` returns once a step's results are ready.

    On the CPU, the peak memory leaves out what the interpreter and its imports took before `set_up`.
    """
    version += preloaded_blas()
    idle_mb = memory_mb("VmRSS")
    keep_freed_memory()
    step = set_up()
    latest: Iterable[Any] = ()

    def run(steps: int) -> None:
        nonlocal latest
        for _ in range(steps):
            latest = step()
        wait(latest)

    times_ms, results = [], []
    for _ in range(5):
        times_ms.append(time_ms(run))
        results += [value for array in latest for value in sampled(array.flatten()).tolist()]
    print(json.dumps({"version": version, "first_step_ms": times_ms[0], "results": results}), flush=True)

    for seconds in sys.stdin:
        step_ms = median_step_ms(run, float(seconds))
        peak_mb = gpu_peak_bytes() / 1e6 if gpu_peak_bytes else memory_mb("VmHWM") - idle_mb
        print(json.dumps({"step_ms": step_ms, "peak_mb": peak_mb}), flush=True)
