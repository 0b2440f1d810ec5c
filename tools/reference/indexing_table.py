"""Rows of the op table for indexing, scatters, sorting, sets and cumulative ops."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from row import ALL, WIDE, Input, Row, Size, indices, joined, mask, real
from torch import Tensor
from torch.nn import functional

M, N, K = Size(2, 317), Size(3, 331), Size(4, 211)
FEW, LONG = Size(2, 3), Size(5, 5003)

WHOLE = (torch.int64,)
SOME = (*WIDE, torch.bfloat16, torch.int64, torch.int8, torch.bool)

Key = Callable[..., Any]


def into(size: int, *shape: int) -> Input:
    """Positions on an axis of a fixed size, counted from either end."""
    return Input(shape, -size, size - 1, torch.int64)


def below(count: int, *shape: int) -> Input:
    return Input(shape, 0, count - 1, torch.int64)


def places(x: Tensor, key: Key, *arrays: Tensor) -> Tensor:
    """The row-major positions that NumPy selects. PyTorch differs on negative steps and on integers among arrays."""
    numbers = np.arange(x.numel()).reshape(x.shape)
    return torch.from_numpy(numbers[key(*(array.numpy() for array in arrays))].copy())


def read(key: Key) -> Callable[..., Tensor]:
    return lambda x, *arrays: x.flatten()[places(x, key, *arrays)]


def write(key: Key, reduce: str | None = None) -> Callable[..., Tensor]:
    """The arguments are the tensor, the arrays and the value. Without `reduce`, no place may be repeated."""

    def function(x: Tensor, *rest: Tensor) -> Tensor:
        selected = places(x, key, *rest[:-1])
        arguments = (0, selected.flatten(), rest[-1].expand(selected.shape).flatten())
        flat = x.flatten()
        return (flat.scatter_reduce(*arguments, reduce) if reduce else flat.scatter(*arguments)).view_as(x)

    return function


def scatter_in_order(x: Tensor, index: Tensor, updates: Tensor, axis: int) -> Tensor:
    """One slice at a time, so that the last of repeated indices wins, and alone has a gradient."""
    index = (index % max(x.shape[axis], 1)).expand(updates.shape)
    for i in range(index.shape[axis]):
        x = x.scatter(axis, index.narrow(axis, i, 1), updates.narrow(axis, i, 1))
    return x


def scatter_max(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    return x.scatter_reduce(0, index % max(len(x), 1), updates, "amax")


def segments(x: Tensor, ids: Tensor, count: int, reduce: str) -> Tensor:
    return x.new_zeros(count, x.shape[1]).scatter_reduce(0, ids[:, None].expand_as(x), x, reduce, include_self=False)


def largest_two(x: Tensor) -> Tensor:
    values, order = x.sort(descending=True, stable=True)
    return joined(values[:, :2], order[:, :2])


def search(x: Tensor, values: Tensor) -> Tensor:
    rows = [np.searchsorted(np.sort(a), b) for a, b in zip(x.double().numpy(), values.double().numpy(), strict=True)]
    return torch.tensor(np.array(rows), dtype=torch.int64).reshape(values.shape)


def unique_all(x: Tensor) -> Tensor:
    return joined(*map(torch.from_numpy, np.unique(x.numpy(), True, True, True)))


INDEXING = [
    Row("index/basic", read(lambda: np.s_[None, ::-1, ..., -1, None]), real(2, 3, 2), dtypes=WIDE),
    Row("index/array", read(lambda i: np.s_[::-1, i]), real(2, 3, 2), into(3, 2, 2), dtypes=WIDE),
    Row("index/arrays", read(lambda i, j: np.s_[:, i, j]), real(2, 3, 2), into(3, 4, 1), into(2, 3), dtypes=WIDE),
    Row("index/apart", read(lambda i, j: np.s_[:, i, ::-1, j]), real(2, 3, 2, 2), into(3, 3), into(2, 3), dtypes=WIDE),
    Row("index/integer_apart", read(lambda i: np.s_[1, :, i]), real(2, 3, 2), into(2, 4), dtypes=WIDE),
    Row("index/mask", read(lambda m: np.s_[..., m]), real(2, 3, 3), mask(3, 3), dtypes=WIDE),
    Row("at/set_basic", write(lambda: np.s_[1, :, ::-1]), real(2, 3, 2), real(2), dtypes=WIDE),
    Row("at/set_mask", write(lambda m: m), real(3, 3, 2), mask(3, 3), real(2), dtypes=WIDE),
    Row(
        "at/set_wider",
        lambda x, row: torch.stack([x[0], row.to(x.dtype)]),
        *(real(2, 3), below(100, 3)),
        dtypes=(torch.int32, torch.uint8),
    ),
    Row(
        "at/add_apart",
        write(lambda i, j: np.s_[i, :, j], "sum"),
        *(real(2, 3, 2), into(2, 5), into(2, 5), real(5, 3)),
        dtypes=WIDE,
    ),
    Row("at/add_mask_apart", write(lambda m: np.s_[1, :, m], "sum"), real(2, 2, 5), mask(5), real(2), dtypes=WIDE),
    Row("at/min", write(lambda i: i, "amin"), real(3, 2), into(3, 4), real(4, 2), dtypes=(*WIDE, torch.uint8)),
    Row("take_along_axis", lambda x, i: x.gather(1, i % 3), real(2, 3), into(3, 2, 4), dtypes=WIDE),
    Row("scatter/0", partial(scatter_in_order, axis=0), real(M, N), indices(K, N, into=M), real(K, N), dtypes=SOME),
    Row(
        "scatter/broadcast",
        partial(scatter_in_order, axis=1),
        *(real(M, N), indices(1, K, into=N), real(M, K)),
        dtypes=WIDE,
    ),
    Row("scatter_max", scatter_max, real(M, N), indices(K, N, into=M), real(K, N), dtypes=(*WIDE, *WHOLE, torch.int8)),
    Row("one_hot", lambda x: functional.one_hot(x, 4).float(), below(4, 2, 3), dtypes=WHOLE),
    Row("segment_sum", partial(segments, count=3, reduce="sum"), real(5, 2), below(3, 5), dtypes=WIDE),
    Row("segment_mean", partial(segments, count=5, reduce="mean"), real(5, 2), below(3, 5), dtypes=WIDE),
    Row("repeat", lambda x: x.repeat_interleave(2, 0), real(2, 3), dtypes=WIDE),
    Row("repeat/counts", lambda x, counts: x.repeat_interleave(counts, -1), real(2, 5), below(3, 5), dtypes=WIDE),
]

SORTING = [
    Row("sort", lambda x: x.sort(dim=0, stable=True).values, real(4, 3), dtypes=WIDE),
    Row("argsort", lambda x: x.argsort(stable=True), real(FEW, LONG), dtypes=SOME),
    Row(
        "argsort/descending",
        lambda x: x.argsort(dim=0, descending=True, stable=True),
        real(Size(5, 37), N),
        dtypes=(*WIDE, *WHOLE),
    ),
    Row("top_k", largest_two, real(FEW, Size(5, 5003, may_be_empty=False)), dtypes=(*WIDE, *WHOLE)),
    Row("searchsorted", search, real(FEW, K), real(FEW, LONG), dtypes=(*WIDE, *WHOLE)),
    Row(
        "searchsorted/right",
        lambda x, values: torch.searchsorted(x.sort().values, values, right=True),
        *(real(6), real(2, 4)),
        dtypes=WHOLE,
    ),
    Row("nonzero", lambda x: x.nonzero().T, real(2, 3, 4, low=-1, high=1), dtypes=WHOLE),
    Row("count_nonzero", lambda x: x.count_nonzero(1), real(3, 4, low=-1, high=1), dtypes=WHOLE),
    Row("isin", torch.isin, real(3, 4), real(2, 2), dtypes=(torch.float32, *WHOLE)),
    Row("unique_all", unique_all, real(3, 4), dtypes=WHOLE),
]

# Long products stay in range, and are well conditioned, near 1.
near_one = partial(real, low=0.75, high=1.25)
SHORT, WIDTH = Size(3, 41), Size(2, 1103)

CUMULATIVE = [
    Row("prod/last", lambda x: x.prod(-1), near_one(WIDTH, SHORT), dtypes=WIDE),
    Row("prod/outer", lambda x: x.prod(2, True).prod(0, True), real(2, 3, 2), dtypes=(*WIDE, torch.bfloat16, *WHOLE)),
    Row("cumsum/0", lambda x: x.cumsum(0), real(SHORT, WIDTH), dtypes=(*WIDE, torch.int8)),
    Row("cumsum/flat", lambda x: x.flatten().cumsum(0), real(FEW, LONG), dtypes=(*WIDE, torch.bfloat16, torch.bool)),
    Row("cumprod/0", lambda x: x.cumprod(0), near_one(SHORT, WIDTH), dtypes=WIDE),
    Row("cumprod/last", lambda x: x.cumprod(-1), real(3, 4), dtypes=(*WIDE, torch.bfloat16, *WHOLE)),
    Row("cummax/0", lambda x: x.cummax(0).values, real(SHORT, WIDTH), dtypes=ALL),
    Row("cummax/flat", lambda x: x.flatten().cummax(0).values, real(FEW, LONG), dtypes=WIDE),
    Row("cummin/0", lambda x: x.cummin(0).values, real(SHORT, WIDTH), dtypes=WIDE),
    Row("cummin/last", lambda x: x.cummin(-1).values, real(FEW, LONG), dtypes=SOME),
    Row("cumulative_sum", lambda x: functional.pad(x.cumsum(1), (1, 0)), real(2, 3), dtypes=WIDE),
    Row("cumulative_prod", lambda x: functional.pad(x.cumprod(0), (1, 0), value=1), real(4), dtypes=WIDE),
    Row("diff", lambda x, first: x.diff(2, 0, first), real(3, 2), real(1, 2), dtypes=(*WIDE, torch.bool)),
]

FAMILIES: dict[str, list[Row]] = {"indexing": INDEXING, "sorting": SORTING, "cumulative": CUMULATIVE}
