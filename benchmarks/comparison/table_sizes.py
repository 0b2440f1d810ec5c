"""Gives a row of the op table inputs of a realistic size.

All of a row's `Size`s grow by one factor. In a row that has none, all axes longer than 1 do. They grow until PyTorch's
call takes LONG_ENOUGH_MS, or an input or the output has about MOST_ELEMENTS. The choice is kept, so that later runs
time the same shapes.
"""

import itertools
import json
import math
import time
from pathlib import Path

import torch
from programs import cache_folder, digest_of, processor_kind
from row import Input, Row, Size
from torch import Tensor

LONG_ENOUGH_MS = 0.8
MOST_ELEMENTS = 2**20

Shapes = list[tuple[int, ...]]

# For the rows in which some axes must stay short, such as those of a convolution's kernel.
SHAPES: dict[str, Shapes] = {
    "add/seven_axes": [(16, 1, 16, 1, 1, 1, 64), (16, 1, 1, 1, 1, 1)],
    "conv2d/depthwise": [(16, 3, 112, 112), (3, 1, 3, 3)],
    "conv1d": [(128, 2048), (128, 64, 3), (128,)],
    "conv3d": [(2, 32, 16, 16, 16), (32, 16, 3, 3, 3), (32,)],
    "conv3d/patches": [(16, 32, 32, 32), (64, 16, 2, 2, 2)],
    "conv3d/depthwise": [(2, 2, 32, 32, 32), (4, 1, 3, 3, 3), (4,)],
    "conv_transpose1d": [(128, 1024), (128, 128, 3), (128,)],
    "conv_transpose2d": [(4, 64, 16, 16), (64, 32, 3, 3), (64,)],
    "conv_transpose3d": [(2, 32, 8, 8, 8), (32, 16, 3, 3, 3), (32,)],
    "conv_transpose3d/patches": [(64, 12, 12, 12), (64, 16, 2, 2, 2)],
    "adaptive_max_pool2d": [(16, 64, 14, 14)],
    "resize": [(64, 256, 3, 3)],
    "resize/bilinear": [(64, 256, 2, 4)],
    "resize/corners": [(16384, 2, 3)],
    "group_norm": [(16, 64, 1024), (64,), (64,)],
    "rms_norm": [(32768, 2, 3), (2, 3)],
    "pad/reflect_wide": [(1, 262144)],
    "split": [(704, 1440)],
    "cross": [(3, 262144), (3, 1)],
    "qr/complete": [(256, 2)],
    "svd/full": [(2, 256)],
    "prod/outer": [(8, 8192, 8)],
    "cumprod/last": [(16384, 16)],
    "cumulative_prod": [(262144,)],
}


def rounded(size: float) -> int:
    unit = 16 if size >= 32 else 8 if size >= 8 else 1
    return max(2, round(size / unit) * unit)


def scaled(row: Row, factor: float) -> Shapes:
    def axis(size: Size | int) -> int:
        if isinstance(size, Size):
            return rounded(size.large * factor)
        return size if row.sizes() or size <= 1 else rounded(size * factor)

    return [tuple(map(axis, spec.shape)) for spec in row.inputs]


def bounds(spec: Input, dtype: torch.dtype, axes: dict[Size | int, int]) -> tuple[float, float]:
    """The lowest value of an input, and the one above its highest."""
    if dtype.is_floating_point:
        return spec.low, spec.high
    low, end = math.ceil(spec.low), math.floor(spec.high) + 1
    if spec.into:
        return 0, min(axes[spec.into], torch.iinfo(dtype).max)
    if spec.dtype and low == -end:  # Positions on an axis whose size was fixed.
        return 0, axes[end]
    return (low if dtype.is_signed else max(low, 0)), end


def draw(row: Row, shapes: Shapes, dtype: torch.dtype) -> list[Tensor]:
    generator = torch.Generator().manual_seed(0)
    pairs = list(zip(row.inputs, shapes, strict=True))
    axes = {old: new for spec, shape in pairs for old, new in zip(spec.shape, shape, strict=True)}

    def drawn(spec: Input, shape: tuple[int, ...]) -> Tensor:
        own = spec.dtype or dtype
        low, end = bounds(spec, own, axes)
        if own.is_floating_point:
            wide = torch.promote_types(own, torch.float32)
            return torch.empty(shape, dtype=wide).uniform_(low, end, generator=generator).to(own)
        return torch.randint(low, end, shape, generator=generator).to(own)

    return [drawn(spec, shape) for spec, shape in pairs]


def is_large_enough(row: Row, shapes: Shapes) -> bool:
    inputs = draw(row, shapes, torch.float32 if row.dtypes[0].is_floating_point else row.dtypes[0])
    if max(x.numel() for x in (*inputs, row.function(*inputs))) > 0.7 * MOST_ELEMENTS:
        return True
    for _ in range(3):
        start = time.process_time()
        row.function(*inputs)
        if (time.process_time() - start) * 1e3 < LONG_ENOUGH_MS:
            return False
    return True


def grown(row: Row) -> Shapes:
    """Each try has twice the elements of the one before."""
    if scaled(row, 1) == scaled(row, 100):
        return scaled(row, 1)
    factors = (2 ** (step / 32) for step in itertools.count(-320))
    for power in itertools.count(9):
        candidates = (scaled(row, factor) for factor in factors)
        shapes = next(each for each in candidates if max(map(math.prod, each)) > 0.95 * 2**power)
        if is_large_enough(row, shapes):
            break
    return shapes


def realistic_shapes(rows: list[Row]) -> dict[str, Shapes]:
    """The sizes are chosen on one thread."""
    path = cache_folder() / f"table-shapes-{digest_of(processor_kind(), Path(__file__).read_text())}.json"
    kept = json.loads(path.read_text()) if path.exists() else {}
    torch.set_num_threads(1)
    found = {}
    for row in rows:
        key = f"{row.name} {row.inputs}"
        if key not in kept:
            kept[key] = SHAPES.get(row.name) or grown(row)
        found[row.name] = [tuple(shape) for shape in kept[key]]
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(kept))
    partial.replace(path)
    return found
