"""Rows of the op table: trigonometry, special functions, rounding and bits."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from row import INTEGERS, WIDE, Input, Row, Size, positive, real
from torch import Tensor
from torch.nn import functional

# All of these ops share the loops of arithmetic, so only a few have a large sample, or run in the narrow dtypes.
M, N = Size(2, 317), Size(3, 331)
MIXED = (*WIDE, torch.bfloat16, torch.int32)
BITS = (torch.int64, torch.int32, torch.uint8, torch.bool)

ANY = real(2, 3)
INSIDE_ONE = real(2, 3, low=-0.75, high=1)


def pointwise(
    name: str, function: Callable[..., Tensor], *inputs: Input, dtypes: tuple[torch.dtype, ...] = WIDE
) -> Row:
    return Row(name, function, *(inputs or [ANY]), dtypes=dtypes, elementwise=True)


def polygamma(order: int, x: Tensor) -> Tensor:
    """PyTorch's own has only 9 digits at order 1."""
    return ((-1) ** (order + 1) * math.factorial(order) * torch.special.zeta(order + 1, x.double())).to(x.dtype)


class Digamma(torch.autograd.Function):  # type: ignore[misc]
    """PyTorch's digamma, with that derivative."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        return torch.digamma(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient * polygamma(1, *context.saved_tensors)


TRIGONOMETRY = [
    pointwise("tan", torch.tan, dtypes=MIXED),
    pointwise("asin", torch.asin, INSIDE_ONE),
    pointwise("acos", torch.acos, INSIDE_ONE),
    pointwise("atan", torch.atan),
    pointwise("sinh", torch.sinh),
    pointwise("cosh", torch.cosh),
    pointwise("asinh", torch.asinh),
    pointwise("acosh", torch.acosh, real(2, 3, low=1.25)),
    pointwise("atanh", torch.atanh, INSIDE_ONE),
    pointwise("atan2", torch.atan2, ANY, real(3), dtypes=MIXED),
    pointwise("hypot", torch.hypot, ANY, ANY),
]

# At the poles and the infinities, PyTorch's polygamma differs from order to order. functions_test.cc has those.
SPECIAL_FUNCTIONS = [
    pointwise("log2", torch.log2, positive(2, 3)),
    pointwise("log10", torch.log10, positive(2, 3)),
    pointwise("reciprocal", torch.reciprocal),
    pointwise("positive", torch.positive, dtypes=(torch.float64, torch.int32)),
    pointwise("log_sigmoid", functional.logsigmoid),
    pointwise("erfc", torch.erfc),
    pointwise("erfinv", torch.erfinv, INSIDE_ONE),
    pointwise("lgamma", torch.lgamma),
    pointwise("digamma", Digamma.apply),
    Row("polygamma/1", partial(polygamma, 1), real(M, N, low=0.25, finite=True), dtypes=(*WIDE, torch.bfloat16)),
    Row("polygamma/2", partial(polygamma, 2), real(2, 3, finite=True), dtypes=WIDE),
    pointwise("xlogy", torch.xlogy, ANY, positive(2, 3)),
    pointwise("logaddexp", torch.logaddexp, ANY, ANY),
    Row("logsumexp", lambda x: x.logsumexp((0, 1)), ANY, dtypes=MIXED),
    Row("logsumexp/02k", lambda x: x.logsumexp((0, 2), keepdim=True), real(2, 3, 2), dtypes=WIDE),
]

ROUNDING = [
    pointwise("floor", torch.floor, dtypes=MIXED),
    pointwise("ceil", torch.ceil),
    pointwise("round", torch.round),
    pointwise("trunc", torch.trunc),
    pointwise("copysign", torch.copysign, ANY, ANY),
    pointwise("signbit", torch.signbit, dtypes=(torch.float32, torch.int32)),
    Row("nextafter", torch.nextafter, real(2, 3, finite=True), real(3, finite=True), dtypes=(*WIDE, torch.float16)),
]

WORDS = real(3, 4, low=-128, high=127)
COUNTS = real(M, N, low=0, high=7)

BITWISE = [
    Row("bitwise_and", torch.bitwise_and, WORDS, WORDS, dtypes=BITS),
    Row("bitwise_or", torch.bitwise_or, WORDS, WORDS, dtypes=BITS),
    Row("bitwise_xor", torch.bitwise_xor, WORDS, WORDS, dtypes=BITS),
    Row("bitwise_invert", torch.bitwise_not, WORDS, dtypes=(torch.int8, torch.uint8, torch.bool)),
    Row("bitwise_left_shift", torch.bitwise_left_shift, real(M, N, low=-128, high=127), COUNTS, dtypes=INTEGERS),
    Row("bitwise_right_shift", torch.bitwise_right_shift, real(M, N, low=-128, high=127), COUNTS, dtypes=INTEGERS),
    pointwise("logical_xor", torch.logical_xor, ANY, ANY, dtypes=(torch.float32, torch.bool)),
]

FAMILIES: dict[str, list[Row]] = {
    "trigonometry": TRIGONOMETRY,
    "special_functions": SPECIAL_FUNCTIONS,
    "rounding": ROUNDING,
    "bitwise": BITWISE,
}
