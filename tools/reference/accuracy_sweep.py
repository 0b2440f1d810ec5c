"""Writes tests/accuracy/pytorch.jsonl: how far PyTorch's f32 is from its f64, for ops at the sizes of real models.

A line describes a case's inputs, which the test makes again from the same seeds. For the result and each gradient it
holds the norm of the f64 values, and the norm of the f32 values' error as a share of that.
"""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

FILE = Path(__file__).resolve().parents[2] / "tests" / "accuracy" / "pytorch.jsonl"
Shape = tuple[int, ...]


@dataclass
class Input:
    """Noise, scaled and then shifted."""

    shape: Shape
    scale: float = 1
    shift: float = 0
    relu: bool = False
    channels_last: bool = False  # In Reel alone: PyTorch is more accurate in its default layout.


@dataclass
class Case:
    function: str
    inputs: list[Input]
    options: dict[str, int] = field(default_factory=dict)
    quick: bool = False
    gradients: bool = True


def noise(shape: Shape, seed: int) -> Tensor:
    """Nearly normal values, from the four quarters of SplitMix64's words. C++ gets the same bits."""
    word = (np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(seed << 40)) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ word >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> 27) * np.uint64(0x94D049BB133111EB)
    total = word.view(np.uint16).reshape(-1, 4).sum(1, dtype=np.int64)
    return torch.from_numpy((total - 131070) / 37837).reshape(shape)


def values(spec: Input, seed: int) -> Tensor:
    x = (noise(spec.shape, seed) * spec.scale + spec.shift).float()
    return x.relu() if spec.relu else x


def recurrent(layer: Callable[..., tuple[Tensor, ...]], parts: int) -> Callable[..., Tensor]:
    def run(x: Tensor, *weights: Tensor) -> Tensor:
        zeros = x.new_zeros(1, x.shape[1], weights[1].shape[1])
        return layer(x, [zeros, zeros] if parts == 2 else zeros, weights, False, 1, 0.0, True, False, False)[0]

    return run


FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "matmul": torch.matmul,
    "linear": F.linear,
    "residual_linear": lambda x, w, y: F.linear(x, w) + y,
    "conv1d": F.conv1d,
    "conv2d": F.conv2d,
    "conv3d": F.conv3d,
    "conv_transpose2d": F.conv_transpose2d,
    "residual_conv2d": lambda x, w, y, **options: F.conv2d(x, w, **options) + y,
    "batch_norm": lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True),
    "batch_norm_inference": lambda x, w, b, m, v: F.batch_norm(x, m.detach(), v.detach(), w, b),
    "batch_statistics": lambda x: torch.stack(torch.batch_norm_update_stats(x, None, None, 0.0)),
    "conv_relu_batch_norm": lambda x, w: F.batch_norm(F.conv2d(x, w, padding=1).relu(), None, None, training=True),
    "layer_norm": lambda x, w, b: F.layer_norm(x, w.shape, w, b),
    "group_norm": lambda x, w, b, groups: F.group_norm(x, groups, w, b),
    "rms_norm": lambda x, w: F.rms_norm(x, w.shape, w, eps=1e-6),
    "attention": lambda q, k, v, causal: F.scaled_dot_product_attention(q, k, v, is_causal=bool(causal)),
    "lstm": recurrent(torch.lstm, 2),
    "gru": recurrent(torch.gru, 1),
    "avg_pool2d": lambda x, size, stride: F.avg_pool2d(x, kernel_size=size, stride=stride),
    "adaptive_avg_pool2d": lambda x, size: F.adaptive_avg_pool2d(x, output_size=size),
    "softmax": lambda x, axis: x.softmax(axis),
    "log_softmax": lambda x, axis: x.log_softmax(axis),
    "cross_entropy": lambda x: F.cross_entropy(x, torch.arange(len(x)), reduction="none"),
    "embedding": lambda table, count: F.embedding(torch.arange(count) % len(table), table),
    "cumsum": lambda x, axis: x.cumsum(axis),
    "sum": lambda x, axis: x.sum(axis),
    "sum_of_products": lambda x, y, axis: (x * y).sum(axis),
    "var": lambda x, axis: x.var(axis, correction=0),
}


def weight(*shape: int) -> Input:
    return Input(shape, scale=math.prod(shape[1:]) ** -0.5)


def products() -> Iterator[Case]:
    def linear(rows: int, inputs: int, outputs: int, quick: bool = False) -> Case:
        return Case("linear", [Input((rows, inputs)), weight(outputs, inputs), Input((outputs,), 0.1)], quick=quick)

    yield Case("matmul", [Input((309, 3072)), Input((3072, 768))])
    yield Case("matmul", [Input((50, 3072)), Input((3072, 200))], quick=True)
    yield Case("matmul", [Input((3, 64, 1500)), Input((3, 1500, 64))], quick=True)
    yield Case("matmul", [Input((12, 256, 64)), Input((12, 64, 256))])
    yield Case("matmul", [Input((1, 3072)), Input((3072, 768))], quick=True)
    yield Case("matmul", [Input((32, 100_000), relu=True), Input((100_000, 32), relu=True)])
    yield Case("matmul", [Input((256, 256), shift=3), Input((256, 256), shift=3)])
    yield Case("residual_linear", [Input((64, 1024)), weight(256, 1024), Input((64, 256), 30)], quick=True)
    yield linear(128, 784, 512, quick=True)
    yield linear(1, 768, 3072, quick=True)
    yield linear(4, 4096, 1024)
    yield linear(64, 3136, 128)
    yield linear(400, 200, 10_000)
    yield linear(1024, 512, 128)
    yield linear(8192, 128, 384)
    yield linear(4096, 1024, 1)


def convolutions() -> Iterator[Case]:
    def conv(batch: int, channels: Shape, side: int, size: int, quick: bool = False, **options: int) -> Case:
        inputs, outputs = channels
        x = Input((batch, inputs, side, side), relu=inputs > 3)
        w = weight(outputs, inputs // options.get("groups", 1), size, size)
        padding = size // 2 * (size % 2) * options.get("dilation", 1)
        return Case("conv2d", [x, w, Input((outputs,), 0.1)], {"padding": padding, **options}, quick)

    yield conv(1, (512, 512), 7, 3, quick=True)
    yield conv(8, (512, 512), 7, 3)
    yield conv(4, (256, 256), 14, 3)
    yield conv(3, (256, 64), 14, 3, quick=True)
    yield conv(4, (128, 128), 28, 3)
    yield conv(4, (64, 64), 56, 3)
    yield conv(64, (32, 64), 14, 3)
    yield conv(64, (1, 32), 28, 3)
    yield conv(4, (3, 64), 224, 7, stride=2)
    yield conv(2, (3, 768), 224, 16, stride=16)
    yield conv(4, (64, 128), 56, 3, stride=2)
    yield conv(4, (512, 512), 14, 3, stride=2)
    yield conv(2, (128, 128), 14, 3, quick=True, stride=2)
    yield conv(2, (256, 256), 14, 3, dilation=2)
    yield conv(4, (64, 192), 27, 5)
    yield conv(8, (2048, 512), 7, 1)
    yield conv(2, (1024, 256), 7, 1, quick=True)
    yield conv(8, (256, 64), 56, 1)
    yield conv(4, (512, 1024), 28, 1, stride=2)
    yield conv(8, (96, 96), 28, 7, groups=96)
    yield conv(32, (144, 144), 14, 3, quick=True, groups=144)
    yield conv(2, (32, 32), 112, 3, groups=32)
    yield conv(4, (512, 512), 14, 3, groups=32)
    yield conv(2, (256, 256), 13, 3, groups=2)
    images = Input((2, 128, 7, 7), relu=True)
    yield Case("residual_conv2d", [images, weight(128, 128, 3, 3), images], {"padding": 1}, quick=True)
    yield Case("conv1d", [Input((2, 384, 1000)), weight(384, 384, 3)], {"padding": 1, "stride": 2})
    yield Case("conv3d", [Input((2, 64, 4, 14, 14)), weight(64, 64, 3, 3, 3)], {"padding": 1})
    yield Case("conv_transpose2d", [Input((8, 512, 4, 4)), weight(512, 256, 4, 4)], {"padding": 1, "stride": 2})


def norms() -> Iterator[Case]:
    def affine(size: int) -> list[Input]:
        return [Input((size,), 0.1, 1), Input((size,), 0.1)]

    for channels_last in (False, True):
        for shape in [(8, 64, 56, 56), (32, 512, 7, 7), (32, 16, 112, 112)]:
            x = Input(shape, relu=True, channels_last=channels_last)
            yield Case("batch_norm", [x, *affine(shape[1])], quick=shape[1] == 512)
            yield Case("batch_statistics", [x], quick=shape[1] == 64, gradients=False)
        x = Input((8, 64, 28, 28), channels_last=channels_last)
        yield Case("batch_norm_inference", [x, *affine(64), *reversed(affine(64))], gradients=False)
        yield Case("group_norm", [Input((2, 320, 32, 32), channels_last=channels_last), *affine(320)], {"groups": 32})
    yield Case("batch_norm", [Input((16384, 100), shift=10), *affine(100)])
    yield Case("conv_relu_batch_norm", [Input((32, 3, 112, 112)), weight(16, 3, 3, 3)], gradients=False)
    yield Case("group_norm", [Input((2, 32, 256, 256), relu=True), *affine(32)], {"groups": 4})
    for rows, width in [(8, 65536), (1024, 768), (16384, 128), (256, 4096)]:
        yield Case("layer_norm", [Input((rows, width), relu=True), *affine(width)], quick=width in (768, 65536))
    yield Case("rms_norm", [Input((256, 4096)), affine(4096)[0]])


def sequences() -> Iterator[Case]:
    def attention(heads: int, queries: int, keys: int, features: int, causal: int, quick: bool = False) -> Case:
        inputs = [Input((1, heads, length, features)) for length in (queries, keys, keys)]
        return Case("attention", inputs, {"causal": causal}, quick)

    yield attention(1, 1024, 1024, 64, causal=1, quick=True)
    yield attention(12, 197, 197, 64, causal=0)
    yield attention(8, 128, 128, 32, causal=1)
    yield attention(1, 256, 8192, 128, causal=0)
    yield attention(12, 1, 1024, 64, causal=0)
    for name, gates in [("lstm", 4), ("gru", 3)]:
        for steps, batch, width in [(20, 20, 200), (4, 4, 512), (8, 32, 1024)]:
            inputs = [Input((steps, batch, width)), weight(gates * width, width), weight(gates * width, width)]
            yield Case(name, inputs, quick=width == 512)


def sums() -> Iterator[Case]:
    yield Case("avg_pool2d", [Input((8, 64, 56, 56), relu=True)], {"size": 3, "stride": 2})
    yield Case("avg_pool2d", [Input((4, 64, 64, 64), relu=True)], {"size": 32, "stride": 32}, quick=True)
    yield Case("adaptive_avg_pool2d", [Input((32, 512, 7, 7), relu=True)], {"size": 1})
    for channels_last in (False, True):
        x = Input((8, 32, 112, 112), relu=True, channels_last=channels_last)
        yield Case("adaptive_avg_pool2d", [x], {"size": 1})
    yield Case("adaptive_avg_pool2d", [Input((2, 64, 60, 60), relu=True)], {"size": 7})
    for name in ("softmax", "log_softmax"):
        yield Case(name, [Input((128, 50257), 3)], {"axis": 1})
        yield Case(name, [Input((1024, 1000), 3)], {"axis": 1}, quick=True)
    yield Case("cross_entropy", [Input((128, 50257), 3)])
    yield Case("embedding", [Input((256, 128))], {"count": 32768})
    for axis, shape in enumerate([(16384, 256), (256, 16384)]):
        x = Input(shape, relu=True)
        yield Case("cumsum", [x], {"axis": axis})
        yield Case("var", [x], {"axis": axis})
        yield Case("sum_of_products", [x, x], {"axis": axis}, gradients=False)
    for shape in [(1024, 1024), (256, 16384), (16384, 256)]:
        for axis in (0, 1):
            for relu in (False, True):
                yield Case("sum", [Input(shape, relu=relu)], {"axis": axis}, shape[0] == 1024, gradients=False)


def results(case: Case, dtype: torch.dtype) -> list[Tensor]:
    """The function's value, and the gradients of its product with noise."""
    inputs = [values(spec, seed).to(dtype).requires_grad_(case.gradients) for seed, spec in enumerate(case.inputs, 1)]
    y = FUNCTIONS[case.function](*inputs, **case.options)
    gradients = torch.autograd.grad(y, inputs, noise(y.shape, 0).float().to(dtype)) if case.gradients else ()
    return [result.detach().double() for result in (y, *gradients)]


def line(case: Case) -> str:
    pairs = zip(results(case, torch.float32), results(case, torch.float64), strict=True)
    found = [
        {"norm": double.norm().item(), "error": float(f"{(single - double).norm() / double.norm():.3e}")}
        for single, double in pairs
    ]
    return json.dumps({**asdict(case), "results": found}, separators=(",", ":")) + "\n"


def main() -> None:
    torch.set_num_threads(2)  # PyTorch's order of summation depends on it.
    families = (products, convolutions, norms, sequences, sums)
    FILE.write_text("".join(line(case) for family in families for case in family()))


if __name__ == "__main__":
    main()
