"""The rows of the op table as a user of PyTorch would write them.

Most twins in tools/reference/ are one call of PyTorch. Those that are replaced here go through NumPy, or do extra work
so as to be exact in corner cases, and would flatter Reel.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from row import Row, joined
from torch import Tensor
from torch.nn import functional
from write_files import FAMILIES


def position(find: Callable[..., Tensor], axes: tuple[int, ...]) -> Callable[[Tensor], Tensor]:
    if len(axes) == 1:
        return lambda x: find(x, axes[0])
    last = tuple(range(-len(axes), 0))
    return lambda x: find(x.movedim(axes, last).flatten(last[0]), -1)


def scatter(function: Callable[..., Tensor], axis: int) -> Callable[..., Tensor]:
    def call(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
        shape = list(x.shape)
        shape[axis] = max(index.shape[axis], updates.shape[axis])
        return function(x, axis, index.expand(shape), updates.expand(shape))

    return call


def written(x: Tensor, key: Any, value: Tensor) -> Tensor:
    x = x.clone()
    x[key] = value
    return x


def add_to_masked_columns(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    x = x.clone()
    x[1][:, mask] += value[:, None]
    return x


def add_apart(x: Tensor, i: Tensor, j: Tensor, value: Tensor) -> Tensor:
    return x.transpose(1, 2).index_put((i, j), value, accumulate=True).transpose(1, 2)


def unique_all(x: Tensor) -> Tensor:
    values, inverse, counts = x.flatten().unique(return_inverse=True, return_counts=True)
    first = torch.full_like(values, x.numel()).scatter_reduce_(0, inverse, torch.arange(x.numel()), "amin")
    return joined(values, first, inverse, counts)


def uniform(*dtypes: torch.dtype) -> Callable[[Tensor], Tensor]:
    return lambda x: torch.stack([(torch.rand(x.shape, dtype=dtype) * 2**24).long() for dtype in dtypes])


def states(projected: Tensor, weight: Tensor, bias: Tensor, initial: Tensor, active: Tensor) -> Tensor:
    """PyTorch's own cells cannot take inputs that are already projected."""
    state, found = initial, []
    for terms, running in zip(projected, active, strict=True):
        recurrent = functional.linear(state[:, 0], weight.flatten(0, 1), bias.flatten()).view_as(terms)
        if len(weight) == 4:
            i, f, g, o = (terms + recurrent).unbind(1)
            cell = f.sigmoid() * state[:, 1] + i.sigmoid() * g.tanh()
            parts = [o.sigmoid() * cell.tanh(), cell]
        else:
            r, z = (terms[:, :2] + recurrent[:, :2]).sigmoid().unbind(1)
            parts = [torch.addcmul(terms[:, 2], r, recurrent[:, 2]).tanh().lerp(state[:, 0], z)]
        state = torch.where(running[:, None, None], torch.stack(parts, 1), state)
        found.append(state)
    return torch.stack(found)


ROWS = [row for rows in FAMILIES.values() for row in rows]
REFERENCES = {row.name: row.function for row in ROWS}

# The sweep's indices are never negative.
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "sign": torch.sign,
    **{
        name: position(getattr(torch, name[:6]), tuple(int(digit) for digit in name[7:].rstrip("k")))
        for name in REFERENCES
        if name.startswith(("argmax/", "argmin/")) and name[7].isdigit()
    },
    "all": lambda x: x.all(-1),
    "any": lambda x: x.any(0),
    "all/2k": lambda x: x.all(2, True),
    "any/01": lambda x: x.any((0, 1)),
    "gather/0": lambda x, index: x.gather(0, index),
    "gather/last": lambda x, index: x.gather(1, index),
    "gather/broadcast": lambda x, index: x.take_along_dim(index, 1),
    "take/0": lambda x, index: functional.embedding(index, x),
    "take_along_axis": lambda x, index: x.gather(1, index),
    "scatter_add/0": scatter(torch.scatter_add, 0),
    "scatter_add/last": scatter(torch.scatter_add, 1),
    "scatter_add/rows": lambda x, index, updates: x.index_add(0, index[:, 0], updates),
    "scatter_add/broadcast": scatter(torch.scatter_add, 1),
    "scatter/0": scatter(torch.scatter, 0),
    "scatter/broadcast": scatter(torch.scatter, 1),
    "scatter_max": lambda x, index, updates: x.scatter_reduce(0, index, updates, "amax"),
    "segment_sum": lambda x, ids: x.new_zeros(3, x.shape[1]).index_add_(0, ids, x),
    "index/basic": lambda x: x[None, ..., -1, None].flip(1),
    "index/array": lambda x, i: x[:, i].flip(0),
    "index/arrays": lambda x, i, j: x[:, i, j],
    "index/apart": lambda x, i, j: x[:, i, :, j].flip(-1),
    "index/integer_apart": lambda x, i: x[1].T[i],
    "index/mask": lambda x, mask: x[..., mask],
    "at/set_basic": lambda x, value: written(x, 1, value.flip(0)),
    "at/set_mask": written,
    "at/set_wider": lambda x, value: written(x, 1, value),
    "at/add_apart": add_apart,
    "at/add_mask_apart": add_to_masked_columns,
    "at/min": lambda x, i, value: x.scatter_reduce(0, i[:, None].expand_as(value), value, "amin"),
    "top_k": lambda x: joined(*x.topk(2)),
    "searchsorted": lambda x, values: torch.searchsorted(x.sort().values, values),
    "unique_all": unique_all,
    "pad/edge": lambda x: functional.pad(x[None], (1, 2, 2, 0), "replicate")[0],
    "pad/reflect": lambda x: functional.pad(x[None], (2, 1, 0, 1), "reflect")[0],
    "pad/reflect_wide": lambda x: functional.pad(x, (7, 3), "reflect").expand(2, -1).contiguous(),
    "digamma": torch.digamma,
    "polygamma/1": partial(torch.polygamma, 1),
    "polygamma/2": partial(torch.polygamma, 2),
    "uniform/f32": uniform(torch.float32, torch.float32),
    "uniform/mixed": uniform(torch.float64, torch.float32, torch.float64),
    "uniform/late": uniform(torch.float32, torch.float64),
    "adamw": partial(REFERENCES["adamw"], fused=True),
    "adamw/options": partial(REFERENCES["adamw/options"], fused=True),
    "rnn/lstm": states,
    "rnn/gru": states,
}


def results_may_differ(row: Row, backward: bool, dtype: torch.dtype) -> bool:
    """Whether the two sides give different results for the same work."""
    other_generator = row.name.startswith("uniform/")
    # PyTorch gives a gradient to an update that a later one overwrites.
    overwritten = backward and row.name.startswith("scatter/")
    # torch.topk orders ties in no fixed way.
    tied = row.name == "top_k" and dtype.itemsize == 2
    return other_generator or overwritten or tied


def rows() -> list[Row]:
    twins = [copy.copy(row) for row in ROWS]
    for twin in twins:
        twin.function = FUNCTIONS.get(twin.name, twin.function)
    return twins
