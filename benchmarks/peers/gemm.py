"""Prints the machine's f32 (on a GPU, TF32) GEMM rate in GFLOP/s, at 2048^3 and the best of ten.

Usage: `gemm.py THREADS DEVICE`.
"""

import sys
from collections.abc import Callable

import torch
from measure import time_ms

SIZE = 2048


def least_ms(multiply: Callable[[], torch.Tensor], count: int) -> float:
    """It times `count` products at once, which hides the wait for a GPU."""

    def run(steps: int) -> None:
        for _ in range(steps):
            product = multiply()
        if product.is_cuda:
            torch.cuda.synchronize()

    return min(time_ms(run, count) for _ in range(10)) / count


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    torch.backends.cuda.matmul.allow_tf32 = True
    a, b, product = torch.randn(3, SIZE, SIZE, device=sys.argv[2])
    best_ms = least_ms(lambda: torch.mm(a, b, out=product), 1 if product.is_cpu else 100)
    if product.is_cpu:
        # Unless OpenBLAS is preloaded, torch.mm runs on MKL, which can reach under half of oneDNN's rate.
        left, right = a.to_mkldnn(), b.to_mkldnn()
        best_ms = min(best_ms, least_ms(lambda: torch.nn.functional.linear(left, right), 1))
    print(2 * SIZE**3 / best_ms / 1e6)


if __name__ == "__main__":
    main()
