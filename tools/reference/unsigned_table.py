"""Samples of the op table in u16, u32 and u64. They come from NumPy, since PyTorch lacks most ops on these dtypes.

The rows are those of the other tables, and samples.py describes the format. The values span each dtype's whole range.
The emulated GPU compiles a kernel for each sample, so most rows run only in u64, the one that i64 cannot hold.
"""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

EVERY = (np.uint16, np.uint32, np.uint64)
U64 = (np.uint64,)


@dataclass(frozen=True)
class Input:
    """An argument with values from `low` up. It has the dtype under test, unless it names its own."""

    shape: tuple[int, ...]
    low: int = 0
    below: int | None = None  # By default, the values go up to the dtype's largest.
    dtype: type | None = None

    def draw(self, dtype: type, rng: random.Random) -> np.ndarray:
        """Most values lie at the ends of the range, or in the middle, where the highest bit changes."""
        end = self.below or int(np.iinfo(dtype).max) + 1
        edges = [self.low, self.low + 1, end // 2 - 1, end // 2, end - 2, end - 1]
        count = int(np.prod(self.shape))
        values = [edges[i % 9] if i % 9 < len(edges) else rng.randrange(self.low, end) for i in range(count)]
        rng.shuffle(values)
        return np.array(values, self.dtype or dtype).reshape(self.shape)


def total(x: np.ndarray) -> np.ndarray:
    """Reel adds and multiplies u64 in u64, and every other integer in i64."""
    return x if x.dtype == np.uint64 else x.astype(np.int64)


def real(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float32)


def updated(ufunc: np.ufunc, x: np.ndarray, key: Any, values: np.ndarray) -> np.ndarray:
    result = x.copy()
    ufunc.at(result, key, values)
    return result


def scattered(ufunc: np.ufunc) -> Callable[..., np.ndarray]:
    return lambda x, rows, values: updated(ufunc, x, (rows, np.arange(x.shape[1])), values)


def segment_sum(x: np.ndarray, ids: np.ndarray) -> np.ndarray:
    return updated(np.add, total(np.zeros((3, x.shape[1]), x.dtype)), ids, total(x))


def search(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.array([np.searchsorted(np.sort(a), b) for a, b in zip(x, values, strict=True)])


ANY = Input((3, 3))
DIVISOR = Input((3, 3), low=1)
COUNT = Input((3, 3), below=70)
POSITIONS = Input((3, 3), below=3)

# The name of a row, its function in NumPy, its dtypes, and its inputs.
ROWS: list[tuple[str, Callable[..., np.ndarray], tuple[type, ...], list[Input]]] = [
    ("add", np.add, U64, [ANY, ANY]),
    ("subtract", np.subtract, U64, [ANY, ANY]),
    ("multiply", np.multiply, EVERY, [ANY, ANY]),
    ("divide", lambda a, b: real(a / b), U64, [ANY, DIVISOR]),
    ("floor_divide", np.floor_divide, EVERY, [ANY, DIVISOR]),
    ("remainder", np.remainder, U64, [ANY, DIVISOR]),
    ("pow/integers", np.power, EVERY, [ANY, ANY]),
    ("maximum", np.maximum, EVERY, [ANY, ANY]),
    ("negative", np.negative, U64, [ANY]),
    ("abs", np.abs, U64, [ANY]),
    ("sign", np.sign, U64, [ANY]),
    ("relu", lambda x: np.maximum(x, 0), U64, [ANY]),
    ("less", np.less, EVERY, [ANY, ANY]),
    ("less_equal", np.less_equal, U64, [ANY, ANY]),
    ("bitwise_invert", np.invert, U64, [ANY]),
    ("bitwise_left_shift", np.left_shift, U64, [ANY, COUNT]),
    ("bitwise_right_shift", np.right_shift, EVERY, [ANY, COUNT]),
    ("astype/f32", real, EVERY, [ANY]),
    ("sum/0", lambda x: total(x).sum(0), EVERY, [ANY]),
    ("max/1", lambda x: x.max(1), EVERY, [ANY]),
    ("min/0", lambda x: x.min(0), U64, [ANY]),
    ("argmax/0", lambda x: x.argmax(0), U64, [ANY]),
    ("prod/last", lambda x: total(x).prod(-1), U64, [ANY]),
    ("cumsum/0", lambda x: total(x).cumsum(0), U64, [ANY]),
    ("cumprod/last", lambda x: total(x).cumprod(-1), U64, [ANY]),
    ("cummax/0", lambda x: np.maximum.accumulate(x, 0), EVERY, [ANY]),
    ("cummin/last", lambda x: np.minimum.accumulate(x, -1), U64, [ANY]),
    ("matmul", np.matmul, U64, [ANY, ANY]),
    ("gather/0", lambda x, rows: np.take_along_axis(x, rows.astype(np.int64), 0), U64, [ANY, POSITIONS]),
    ("scatter_max", scattered(np.maximum), EVERY, [ANY, Input((3, 3), below=3, dtype=np.int64), ANY]),
    ("segment_sum", segment_sum, EVERY, [Input((6, 2)), Input((6,), below=3)]),
    ("at/min", lambda x, rows, values: updated(np.minimum, x, rows, values), U64, [ANY, Input((3,), below=3), ANY]),
    (
        "at/set_wider",
        lambda x, row: np.stack([x[0], row.astype(x.dtype)]),
        U64,
        [Input((2, 6)), Input((6,), below=2**63, dtype=np.int64)],
    ),
    ("argsort", lambda x: x.argsort(stable=True), EVERY, [Input((2, 9))]),
    ("argsort/descending", lambda x: (~x).argsort(0, stable=True), U64, [Input((9, 2))]),
    ("searchsorted", search, U64, [Input((2, 6)), Input((2, 6))]),
]


def name_of(dtype: Any) -> str:
    dtype = np.dtype(dtype)
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def encode(x: np.ndarray) -> list[Any]:
    return [list(x.shape), (x.astype(np.uint8) if x.dtype.kind == "b" else x).flatten().tolist()]


def samples() -> Iterator[dict[str, Any]]:
    for name, function, dtypes, specs in ROWS:
        for dtype in dtypes:
            rng = random.Random(name)  # So a new row changes no other.
            inputs = [spec.draw(dtype, rng) for spec in specs]
            output = function(*inputs)
            sample: dict[str, Any] = {"op": name, "kind": "ordinary", "dtypes": name_of(dtype)}
            sample |= {"result": name_of(output.dtype)} if output.dtype != dtype else {}
            sample["in"] = [encode(x) + ([name_of(x.dtype)] if x.dtype != dtype else []) for x in inputs]
            yield sample | {"out": encode(output)}
