"""The vocabulary in which the tables describe an op."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

DTYPE_NAMES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}

F64 = (torch.float64,)
WIDE = (*F64, torch.float32)
FLOATS = (*WIDE, torch.float16, torch.bfloat16)
SIGNED = (torch.int64, torch.int32, torch.int16, torch.int8)
INTEGERS = (*SIGNED, torch.uint8)
NUMBERS = (*FLOATS, *INTEGERS)
ALL = (*NUMBERS, torch.bool)


@dataclass(frozen=True, eq=False)
class Size:
    """The size of an axis in the small samples and in the large one. In one more sample it is 0."""

    small: int
    large: int
    may_be_empty: bool = True


@dataclass(frozen=True)
class Input:
    """One argument of an op. It has the dtype under test, unless it names its own."""

    shape: tuple[Size | int, ...]
    low: float = -3
    high: float = 3
    dtype: torch.dtype | None = None
    into: Size | None = None  # For indices: the bounds are multiples of this size, and the upper one is left out.
    finite: bool = False  # Never holds a NaN or an infinity.


def real(*shape: Size | int, low: float = -3, high: float = 3, finite: bool = False) -> Input:
    """Numbers from `low` to `high`. An integer dtype takes the whole ones among them."""
    return Input(shape, low, high, finite=finite)


def positive(*shape: Size | int) -> Input:
    return real(*shape, low=0.25)


def mask(*shape: Size | int) -> Input:
    return Input(shape, 0, 1, torch.bool)


def indices(*shape: Size | int, into: Size, dtype: torch.dtype = torch.int64) -> Input:
    """Positions on an axis of size `into`, counted from either end."""
    return Input(shape, -1, 1, dtype, into)


def labels(*shape: Size | int, into: Size, dtype: torch.dtype = torch.int64) -> Input:
    """Positions on an axis of size `into`, counted from the start."""
    return Input(shape, 0, 1, dtype, into)


def joined(*parts: torch.Tensor) -> torch.Tensor:
    """Several results as the one that a row has."""
    return torch.cat([part.flatten() for part in parts])


class Row:
    """An op, under the name of its row in tests/ops/table/.

    `smooth` is false if finite differences cannot give its gradient. An `elementwise` op also runs on every
    combination of special values.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., torch.Tensor],
        *inputs: Input,
        dtypes: tuple[torch.dtype, ...] = FLOATS,
        smooth: bool = True,
        elementwise: bool = False,
    ) -> None:
        self.name = name
        self.function = function
        self.inputs = inputs
        self.dtypes = dtypes
        self.smooth = smooth
        self.elementwise = elementwise

    def sizes(self) -> list[Size]:
        """The distinct sizes of the inputs that vary from sample to sample."""
        return list(dict.fromkeys(size for spec in self.inputs for size in spec.shape if isinstance(size, Size)))
