"""Rows of the op table for the plain functions over other ops. Their sizes are fixed and small."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from row import F64, WIDE, Input, Row, real
from torch import Tensor
from torch.nn import functional

WITH_HALF = (*WIDE, torch.bfloat16)


def row(name: str, function: Callable[..., Tensor], *inputs: Input, dtypes: tuple[torch.dtype, ...] = F64) -> Row:
    return Row(name, function, *inputs, dtypes=dtypes)


def rearranged(function: Callable[..., np.ndarray], **options: Any) -> Callable[[Tensor], Tensor]:
    """NumPy's function, which only moves elements, applied to their positions so that it has a gradient."""
    return lambda x: x.flatten()[torch.tensor(function(np.arange(x.numel()).reshape(x.shape), **options))]


def backwards(parts: tuple[Tensor, ...], dim: int) -> Tensor:
    return torch.cat(parts[::-1], dim)


MANIPULATION = [
    row("tril", torch.tril, real(2, 2, 3), dtypes=(*F64, torch.bool)),
    row("triu", partial(torch.triu, diagonal=-1), real(4, 3)),
    row("meshgrid", lambda *x: torch.stack(torch.meshgrid(x, indexing="xy")), real(2), real(3), real(1)),
    row("flip", lambda x: x.flip(0, -1), real(2, 2, 3)),
    row("roll", lambda x: x.roll((-4, 1), (-1, 0)), real(2, 3)),
    row("roll/flat", lambda x: x.roll(2), real(2, 3)),
    row("tile", lambda x: x.tile(2, 1, 2), real(2, 3)),
    row("moveaxis", lambda x: x.movedim((0, -1), (2, 0)), real(2, 1, 3, 2)),
    row("unstack", lambda x: backwards(x.unbind(1), 0), real(2, 5)),
    row("split", lambda x: backwards(x.tensor_split(3, -1), 0), real(2, 6)),
    row("split/positions", lambda x: backwards(x.tensor_split((1, -1, 2, 9)), 0), real(5, 2)),
    row("broadcast_arrays", lambda *x: torch.stack(torch.broadcast_tensors(*x)), real(2, 1), real(3)),
    row("pad", lambda x: functional.pad(x, (0, 2, 1, 0)), real(2, 3)),
    row("pad/value", lambda x: functional.pad(x, (1, 2, 1, 2), value=1.5), real(1, 2)),
    row("pad/edge", rearranged(np.pad, pad_width=((2, 0), (1, 2)), mode="edge"), real(2, 3)),
    row("pad/reflect", rearranged(np.pad, pad_width=((0, 1), (2, 1)), mode="reflect"), real(2, 3)),
    row("pad/reflect_wide", rearranged(np.pad, pad_width=((1, 0), (7, 3)), mode="reflect"), real(1, 3)),
    row("stddev", lambda x: x.std(-1, correction=1, keepdim=True), real(3, 4), dtypes=WITH_HALF),
]


def einsum(name: str, subscripts: str, *shapes: tuple[int, ...], dtypes: tuple[torch.dtype, ...] = F64) -> Row:
    # What an infinity gives depends on the order of the sums and products.
    inputs = (real(*shape, finite=True) for shape in shapes)
    return row(f"einsum/{name}", partial(torch.einsum, subscripts), *inputs, dtypes=dtypes)


CONTRACTIONS = [
    einsum("implicit", "ja,Bj", (3, 2), (4, 3), dtypes=(*WIDE, torch.int64)),
    einsum("diagonal", "ijik->ji", (2, 3, 2, 2)),
    einsum("ellipsis", "i...j,...jk->k...i", (2, 2, 1, 3), (2, 3, 2)),
    einsum("outer", "ij,jk->kji", (2, 3), (3, 2)),
    einsum("chain", "ab,bcd,dc,ae->e", (2, 3), (3, 2, 2), (2, 2), (2, 3)),
    row("tensordot", torch.tensordot, real(2, 3, 2), real(3, 2, 2)),
    row("tensordot/axes", partial(torch.tensordot, dims=([2, 0], [0, 1])), real(3, 2, 2), real(2, 3, 2)),
    row("vecdot", partial(torch.linalg.vecdot, dim=-2), real(2, 3, 2), real(3, 2), dtypes=WITH_HALF),
]


def convolution(
    name: str,
    x: tuple[int, ...],
    weight: tuple[int, ...],
    bias: int = 0,
    dtypes: tuple[torch.dtype, ...] = WIDE,
    **options: int | tuple[int, ...],
) -> Row:
    # Whether padding times a NaN weight is NaN depends on the algorithm, in PyTorch too.
    parameters = [real(*weight, finite=True), *([real(bias, finite=True)] if bias else [])]
    function = partial(getattr(functional, name.split("/")[0]), **options)
    return row(name, function, real(*x), *parameters, dtypes=dtypes)


CONVOLUTIONS = [
    convolution("conv1d", (4, 6), (2, 2, 2), 2, stride=2, padding=1, dilation=3, groups=2),
    convolution(
        "conv3d", (2, 4, 3, 1, 2), (2, 2, 2, 1, 2), 2, stride=(2, 1, 1), padding=(1, 0, 1), dilation=(2, 1, 1), groups=2
    ),
    convolution("conv3d/patches", (2, 4, 2, 1), (2, 2, 2, 2, 1), stride=2),
    convolution("conv3d/depthwise", (1, 2, 3, 2, 2), (4, 1, 2, 2, 1), 4, WITH_HALF, groups=2),
    convolution("conv_transpose1d", (2, 3), (2, 2, 2), 2, padding=1, output_padding=2, dilation=3),
    convolution(
        "conv_transpose2d",
        (1, 2, 2, 4),
        (2, 2, 2, 1),
        4,
        stride=(3, 2),
        padding=(0, 1),
        output_padding=(2, 1),
        groups=2,
    ),
    convolution(
        "conv_transpose3d",
        (2, 2, 2, 1, 2),
        (2, 2, 3, 2, 1),
        4,
        stride=(2, 1, 2),
        padding=(1, 0, 0),
        output_padding=(1, 0, 1),
        groups=2,
    ),
    convolution("conv_transpose3d/patches", (2, 2, 1, 2), (2, 2, 2, 2, 1), stride=2),
]

VOLUME = real(2, 3, 2, 3)
bilinear = partial(functional.interpolate, mode="bilinear")

LAYERS = [
    row("max_pool1d", lambda x: functional.max_pool1d(x, 3, 2, 1), real(2, 5)),
    row("max_pool3d", lambda x: functional.max_pool3d(x, 2, (1, 2, 1), (1, 0, 0)), real(2, 2, 2, 2, 3), dtypes=WIDE),
    row("avg_pool1d", lambda x: functional.avg_pool1d(x, 2, padding=1), real(2, 1, 5)),
    row("avg_pool3d", lambda x: functional.avg_pool3d(x, 2, None, 1, count_include_pad=False), VOLUME, dtypes=WIDE),
    row("adaptive_max_pool1d", lambda x: functional.adaptive_max_pool1d(x, 5), real(2, 3)),
    row("adaptive_max_pool2d", lambda x: functional.adaptive_max_pool2d(x, (2, 3)), real(1, 1, 4, 5), dtypes=WIDE),
    row("adaptive_max_pool3d", lambda x: functional.adaptive_max_pool3d(x, (2, 1, 2)), VOLUME),
    row("adaptive_avg_pool1d", lambda x: functional.adaptive_avg_pool1d(x, 1), real(2, 2, 3)),
    row("adaptive_avg_pool2d", lambda x: functional.adaptive_avg_pool2d(x, (3, 5)), real(2, 5, 3), dtypes=WITH_HALF),
    row("adaptive_avg_pool3d", lambda x: functional.adaptive_avg_pool3d(x, (3, 1, 1)), VOLUME),
    row("resize", lambda x: functional.interpolate(x, (2, 7)), real(1, 2, 3, 3), dtypes=(*F64, torch.uint8)),
    # PyTorch lets a NaN reach pixels that give it no weight.
    row("resize/bilinear", lambda x: bilinear(x, (5, 3)), real(1, 2, 2, 4, finite=True), dtypes=WITH_HALF),
    row("resize/corners", lambda x: bilinear(x[None], (1, 7), align_corners=True)[0], real(2, 2, 3, finite=True)),
    row(
        "group_norm",
        lambda x, *affine: functional.group_norm(x, 2, *affine),
        real(2, 4, 3),
        real(4, finite=True),
        real(4, finite=True),
        dtypes=WITH_HALF,
    ),
    row("rms_norm", lambda x, w: functional.rms_norm(x, w.shape, w, 0.25), real(3, 2, 3), real(2, 3), dtypes=WITH_HALF),
]

FAMILIES: dict[str, list[Row]] = {
    "manipulation": MANIPULATION,
    "einsum": CONTRACTIONS,
    "convolution_nd": CONVOLUTIONS,
    "layers": LAYERS,
}
