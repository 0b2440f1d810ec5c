"""The ratios that Reel aims for, at each workload's own size, and whether a comparison meets them."""

import statistics

from method import Comparison, paired_ratios
from peers import WORKLOADS
from settings import Settings
from sides import Side

# Reel's time over the fastest peer's: eager, and traced.
Ratios = dict[str, tuple[float | None, float | None]]

CPU_RATIOS: Ratios = {
    "add16": (0.07, None),
    "chain": (0.05, 0.002),
    "hmc": (0.08, 0.15),
    "mlp": (0.6, 0.55),
    "mlp-custom": (0.6, 0.55),
    "cnn": (0.4, 0.3),
    "lstm": (0.6, 0.5),
    "gpt-small": (0.65, 0.5),
    "rk4": (None, 1),
    "rk4-grad": (None, 0.1),
    "indexed": (None, 1),
    "indexed-grad": (None, 1),
    "carry-write": (None, 1),
    "kalman-grad": (None, 0.1),
    "heat": (None, 0.5),
    "heat-roll": (None, 0.5),
    "heat-set": (None, 0.5),
    "heat-grad": (None, 0.4),
    "nbody": (None, 0.25),
    "matmul-f64": (None, 1),
    **dict.fromkeys(["cholesky", "solve", "qr", "eigh", "svd"], (None, 1.05)),
    **dict.fromkeys(["matmul-4x4", "solve-4x4", "cholesky-4x4", "gp"], (None, 0.5)),
    **dict.fromkeys(["lstsq", "erfc-f64", "tanh-f64", "depthwise", "isin", "set-slices"], (1.2, 1.2)),
    "matmul-bf16": (1, 1),
    "llama-lora": (None, 0.55),
    "llama-f32": (None, 0.9),
}

GPU_RATIOS: Ratios = {
    "hmc": (0.2, 0.9),
    "mlp": (0.25, 0.9),
    "cnn": (0.25, 0.9),
    "lstm": (0.5, 0.9),
    "gpt-small": (0.25, 0.9),
    "gpt2": (1, 0.95),
    "resnet50": (1, 1),
}

# Reel's time over its own time in f32.
OVER_F32 = {"gpt-autocast": 1, "llama-bf16": 0.55, "llama-8bit": 0.32, "llama-4bit": 0.2}

# A workload of one op has nothing to fuse, so its traced call is held to so many eager ones.
EAGER_CALLS = {"add16": 2}

# Where a processor puts a ratio out of reach, this share of its GEMM rate counts as met.
GEMM_SHARE = 0.85

OVER_PLAIN_CPP = 1.5
OVER_FIRST_STEP_OF_JAX = 0.1


def gemm_share(workload: str, side: Side, settings: Settings, gemm_gflops: float | None) -> float | None:
    flops = WORKLOADS[workload].flops
    return (
        flops / side.median("step_ms") / 1e6 / gemm_gflops if flops and gemm_gflops and not settings.sizes() else None
    )


def _verdict(value: float, target: float) -> str:
    return "met" if value <= target else "missed"


def ratio_target(comparison: Comparison, reel: Side, settings: Settings, gemm_gflops: float | None) -> str:
    """The target and its verdict, or nothing if there is no target."""
    workload = comparison.workload
    if workload in EAGER_CALLS and not reel.eager and (eager := comparison.reel[0]).eager:
        calls = statistics.median(paired_ratios(reel, eager))
        return f"{EAGER_CALLS[workload]} eager ops, {_verdict(calls, EAGER_CALLS[workload])} ({calls:.2f})"

    eager_target, traced_target = (CPU_RATIOS if settings.device == "cpu" else GPU_RATIOS).get(workload, (None, None))
    target = eager_target if reel.eager else traced_target
    if target is None or settings.sizes():
        return ""
    ratio, share = statistics.median(comparison.ratios(reel)), gemm_share(workload, reel, settings, gemm_gflops)
    if ratio > target and settings.device == "cpu" and share and share >= GEMM_SHARE:
        return f"{target:g}, met by {share:.0%} of the GEMM rate"
    return f"{target:g}, {_verdict(ratio, target)}"


def f32_target(workload: str, ratio: float, settings: Settings) -> str:
    return "" if settings.sizes() else f"{OVER_F32[workload]:g}, {_verdict(ratio, OVER_F32[workload])}"


def over_plain_cpp(comparison: Comparison, reel: Side) -> str:
    for peer in comparison.peers:
        if peer.is_yardstick:
            ratio = statistics.median(paired_ratios(reel, peer))
            return f"{ratio:.3g}, {_verdict(ratio, OVER_PLAIN_CPP)}"
    return ""


def over_first_step_of_jax(comparison: Comparison, reel: Side) -> str:
    if WORKLOADS[comparison.workload].group == "dtypes":  # Their first step is mostly the op's own time.
        return ""
    for peer in comparison.peers:
        if peer.name == "JAX" and not reel.eager and "first_step_ms" in peer.rounds[0]:
            ratio = reel.median("first_step_ms") / peer.median("first_step_ms")
            return f"{ratio:.2g}, {_verdict(ratio, OVER_FIRST_STEP_OF_JAX)}"
    return ""
