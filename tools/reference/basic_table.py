"""The op table: for each row of tests/ops/table/, the same function in PyTorch, and its inputs."""

from collections.abc import Callable
from functools import partial

import torch
from philox import Stream
from row import ALL, FLOATS, INTEGERS, NUMBERS, SIGNED, Input, Row, Size, indices, labels, mask, positive, real
from torch import Tensor
from torch.nn import functional

# Large sizes are odd, and give about 10^5 elements: past the parallel grain, with a tail for every vector width.
M, N = Size(2, 317), Size(3, 331)
A, B, C = Size(2, 37), Size(3, 53), Size(2, 67)
LONG = Size(3, 40009)


def unary(
    name: str, function: Callable[..., Tensor], dtypes: tuple[torch.dtype, ...] = NUMBERS, low: float = -3
) -> Row:
    return Row(name, function, real(Size(5, 100003), low=low), dtypes=dtypes, elementwise=True)


def binary(
    name: str, function: Callable[..., Tensor], dtypes: tuple[torch.dtype, ...] = ALL, b: Input | None = None
) -> Row:
    return Row(name, function, real(M, N), b or real(M, N), dtypes=dtypes, elementwise=True)


floor_divide = partial(torch.div, rounding_mode="floor")  # Unlike torch.floor_divide, it has a derivative.
NEGATIVE = real(M, N, high=-0.25)

ARITHMETIC = [
    binary("add", torch.add),
    binary("subtract", torch.sub, NUMBERS),
    binary("multiply", torch.mul),
    binary("divide", torch.div, ALL, positive(M, N)),
    binary("floor_divide", floor_divide, NUMBERS, positive(M, N)),
    binary("remainder", torch.remainder, NUMBERS, positive(M, N)),
    Row("floor_divide/negative", floor_divide, real(M, N), NEGATIVE, dtypes=FLOATS + SIGNED),
    Row("remainder/negative", torch.remainder, real(M, N), NEGATIVE, dtypes=FLOATS + SIGNED),
    binary("maximum", torch.maximum),
    binary("minimum", torch.minimum),
    Row("pow", torch.pow, positive(M, N), real(M, N), elementwise=True),
    Row("pow/integers", torch.pow, real(M, N), real(M, N, low=0, high=7), dtypes=INTEGERS),
    unary("pow/2", lambda x: x**2),
    unary("pow/3", lambda x: x**3),
    unary("pow/-1.5", lambda x: x**-1.5, FLOATS, low=0.25),
    unary("pow/of_number", lambda x: 2.5**x, FLOATS),
    Row("clip", torch.clamp, real(M, N), real(M, N, high=1), real(N, low=-1), dtypes=NUMBERS),
    unary("clip/numbers", lambda x: x.clamp(1, 2)),
    unary("negative", torch.neg),
    unary("square", torch.square),
    unary("abs", torch.abs),
    unary("sign", lambda x: torch.where(x.isnan(), x, x.sign())),  # PyTorch's own gives 0 for NaN.
    unary("subtract/from_number", lambda x: 2 - x),
    unary("multiply/number", lambda x: x * 1.5, ALL),
    unary("divide/by_number", lambda x: x / 3),
    Row("multiply/itself", lambda x: x * x, real(M, N)),
    Row("add/row", torch.add, real(M, N), real(N), dtypes=NUMBERS),
    Row("subtract/column", torch.sub, real(M, 1), real(M, N)),
    Row("multiply/outer", torch.mul, real(A, 1, C), real(B, 1)),
    Row("divide/0d", torch.div, real(), positive(M, N)),
    Row("multiply/0d", torch.mul, real(), real(), dtypes=ALL),
    Row("add/narrow", torch.add, real(LONG, 3), real(3)),
    Row("add/seven_axes", torch.add, real(2, 1, 2, 1, 1, 1, 2), real(2, 1, 1, 1, 1, 1)),
    Row("compound_assignment", lambda a, b, c: ((a + b) * b - 1) / c, real(M, N), real(N), positive(M, 1)),
]

REAL_FUNCTIONS = [
    unary("exp", torch.exp, ALL),
    unary("log", torch.log, ALL, low=0.25),
    unary("expm1", torch.expm1),
    unary("log1p", torch.log1p, low=-0.75),
    unary("sqrt", torch.sqrt, ALL, low=0.25),
    unary("rsqrt", torch.rsqrt, low=0.25),
    unary("sin", torch.sin),
    unary("cos", torch.cos),
    unary("erf", torch.erf),
]


def floating(x: Tensor) -> Tensor:
    """Reel converts integers to f32 in some ops for which PyTorch refuses them."""
    return x if x.is_floating_point() else x.float()


ACTIVATIONS = [
    unary("relu", torch.relu),
    unary("leaky_relu", lambda x: functional.leaky_relu(floating(x))),
    unary("leaky_relu/slope", lambda x: functional.leaky_relu(x, 1.5), FLOATS),
    unary("elu", lambda x: functional.elu(floating(x))),
    unary("elu/alpha", lambda x: functional.elu(x, 0.5), FLOATS),
    unary("sigmoid", torch.sigmoid),
    unary("tanh", torch.tanh),
    unary("silu", lambda x: functional.silu(floating(x))),
    unary("softplus", lambda x: functional.softplus(floating(x))),
    unary("mish", lambda x: functional.mish(floating(x))),
    unary("gelu", lambda x: functional.gelu(floating(x))),
    unary("gelu_tanh", lambda x: functional.gelu(floating(x), approximate="tanh")),
]

COMPARISONS = [
    binary("equal", torch.eq),
    binary("not_equal", torch.ne),
    binary("less", torch.lt),
    binary("less_equal", torch.le),
    binary("greater", torch.gt),
    binary("greater_equal", torch.ge),
    unary("greater/number", lambda x: x > 0.5, ALL),
    unary("isnan", torch.isnan, ALL),
    unary("isinf", torch.isinf, ALL),
    unary("isfinite", torch.isfinite, ALL),
    binary("logical_and", torch.logical_and),
    binary("logical_or", torch.logical_or),
    unary("logical_not", torch.logical_not, ALL),
    Row("where", torch.where, mask(M, N), real(M, N), real(M, N), dtypes=ALL),
    Row("where/broadcast", torch.where, mask(N), real(M, 1), real()),
    Row("where/number", lambda condition, x: torch.where(condition, 2, x), mask(M, 1), real(M, N), dtypes=NUMBERS),
]


def position(find: Callable[..., Tensor], x: Tensor, axes: tuple[int, ...], keepdim: bool) -> Tensor:
    """PyTorch's argmax or argmin over several axes, counted in row-major order."""
    last = tuple(range(-len(axes), 0))
    found = find(x.movedim(axes, last).flatten(last[0]).double(), -1)
    return found.reshape(x.sum(axes, keepdim=keepdim).shape)


def over(
    name: str, function: Callable[..., Tensor], axis_sets: str, dtypes: tuple[torch.dtype, ...] = ALL
) -> list[Row]:
    """A row for each set of the three axes. "02" stands for axes 0 and 2, and "02k" keeps them."""

    def row(word: str) -> Row:
        axes = tuple(int(digit) for digit in word.rstrip("k"))
        return Row(f"{name}/{word}", lambda x: function(x, axes, keepdim="k" in word), real(A, B, C), dtypes=dtypes)

    return [row(word) for word in axis_sets.split()]


REDUCTIONS = [
    *over("sum", torch.sum, "0 1k 2 01k 02 12 012k"),
    *over("max", torch.amax, "0k 1 2k 01 02k 12 012"),
    *over("argmax", partial(position, torch.argmax), "0 1k 2 01 02k 12 012"),
    *over("min", torch.amin, "0 2 02k"),
    *over("argmin", partial(position, torch.argmin), "0k 2 02"),
    *over("mean", lambda x, axes, keepdim: floating(x).mean(axes, keepdim), "1 02k"),
    *over("var", partial(torch.var, correction=0), "1k 02", FLOATS),
    *over("all", lambda x, axes, keepdim: x.bool().all(axes, keepdim), "2k"),
    *over("any", lambda x, axes, keepdim: x.bool().any(axes, keepdim), "01"),
    Row("all", lambda x: x.bool().all(-1), real(LONG, 3), dtypes=ALL),
    Row("any", lambda x: x.bool().any(0), real(2, LONG), dtypes=ALL),
    Row("sum", torch.sum, real(M, N)),
    Row("mean", torch.mean, real(M, N)),
    Row("min", torch.amin, real(M, N)),
    Row("argmin", torch.argmin, real(M, N)),
    Row("var/correction", partial(torch.var, correction=1), real(M, N)),
    Row("sum/0d", torch.sum, real(), dtypes=ALL),
    Row("sum/tall", lambda x: x.sum(0), real(LONG, 3)),
    Row("sum/short_rows", lambda x: x.sum(-1), real(LONG, 3)),
    Row("max/tall", lambda x: x.amax(0), real(LONG, 3)),
    Row("argmax/long_rows", lambda x: x.argmax(-1), real(3, LONG)),
    Row("sum_to", lambda x: x.sum_to_size(x.shape[1], 1), real(A, B, C)),
]

VIEWS = [
    Row("reshape", lambda x: x.reshape(x.shape[2], -1), real(A, B, C), dtypes=ALL),
    Row("reshape/split", lambda x: x.reshape(x.shape[0], 2, 1, 2), real(LONG, 4)),
    Row("flatten", torch.flatten, real(M, N)),
    Row("flatten/range", lambda x: x.flatten(1, -1), real(A, B, C)),
    Row("expand_dims", lambda x: x.unsqueeze(-1).unsqueeze(1), real(2, 3)),
    Row("squeeze", torch.squeeze, real(1, 3, 1)),
    Row("squeeze/axis", lambda x: x.squeeze(-1), real(1, 3, 1)),
    Row("transpose", lambda x: x.permute(2, 1, 0), real(A, B, C)),
    Row("transpose/axes", lambda x: x.permute(1, 2, 0), real(A, B, C), dtypes=ALL),
    Row("swapaxes", lambda x: x.swapaxes(0, -2), real(2, 3, 2)),
    Row("matrix_transpose", lambda x: x.mT, real(2, 3, 2)),
    Row("broadcast_to", lambda x: x.expand(2, x.shape[0], 3), real(LONG, 1), dtypes=ALL),
    Row("stop_gradient", lambda x: x * x.detach(), real(M, N), smooth=False),
    Row("contiguous", lambda x: x.T.contiguous(), real(M, N), dtypes=ALL),
    Row("astype/f64", Tensor.double, real(M, N), dtypes=ALL),
    Row("astype/f32", Tensor.float, real(M, N), dtypes=ALL, smooth=False),
    Row("astype/i16", Tensor.short, real(M, N, finite=True), dtypes=ALL),
    Row("slice", lambda x: x[:, 1:], real(M, N), dtypes=ALL),
    Row("slice/stepped", lambda x: x[::2], real(N, M)),
    Row("slice/backwards", lambda x: x.flip(-1)[:, ::2], real(M, N)),
    Row("index", lambda x: x[-1, 1:, 0], real(A, B, C)),
    Row("concat", lambda *parts: torch.cat(parts), real(M, N), real(1, N), dtypes=ALL),
    Row("concat/last", lambda *parts: torch.cat(parts, -1), real(M, N), real(M, 0), real(M, 1), real(M, 2)),
    Row("stack", lambda *parts: torch.stack(parts, 1), real(M, N), real(M, N)),
]


def gather(x: Tensor, index: Tensor, axis: int) -> Tensor:
    return torch.take_along_dim(x, index.long() % max(x.shape[axis], 1), axis)


def scatter_add(x: Tensor, index: Tensor, updates: Tensor, axis: int) -> Tensor:
    shape = list(x.shape)
    shape[axis] = torch.broadcast_shapes(index.shape, updates.shape)[axis]
    return x.scatter_add(axis, (index.long() % max(x.shape[axis], 1)).expand(shape), updates.expand(shape))


K = Size(4, 211)

GATHERS = [
    Row("gather/0", partial(gather, axis=0), real(M, N), indices(K, N, into=M), dtypes=ALL),
    Row("gather/last", partial(gather, axis=1), real(M, N), indices(M, K, into=N, dtype=torch.int32)),
    Row("gather/broadcast", partial(gather, axis=1), real(1, B, C), indices(A, 5, 1, into=B)),
    Row("take/0", lambda x, index: x[index], real(M, N), indices(K, 2, into=M), dtypes=ALL),
    Row("take/1", lambda x, index: x[:, index.long()], real(A, B, C), indices(B, into=B, dtype=torch.int8)),
    Row("take/0d", lambda x, index: x[:, index], real(M, N), indices(into=N)),
    Row("scatter_add/0", partial(scatter_add, axis=0), real(M, N), indices(K, N, into=M), real(K, N), dtypes=NUMBERS),
    Row("scatter_add/last", partial(scatter_add, axis=1), real(M, N), indices(M, K, into=N), real(M, K)),
    Row("scatter_add/rows", partial(scatter_add, axis=0), real(M, N), indices(K, 1, into=M), real(K, N)),
    Row("scatter_add/broadcast", partial(scatter_add, axis=1), real(M, N), indices(1, K, into=N), real(M, 1)),
]

BATCH = Size(2, 5)

MATMULS = [
    Row("matmul", torch.matmul, real(M, N), real(N, K), dtypes=NUMBERS),
    Row("matmul/batched", torch.matmul, real(BATCH, A, B), real(BATCH, B, C)),
    Row("matmul/broadcast", torch.matmul, real(BATCH, 1, A, B), real(2, B, C)),
    Row("matmul/batch_by_matrix", torch.matmul, real(A, C, B), real(B, C)),
    Row("matmul/matrix_by_batch", torch.matmul, real(C, B), real(A, B, C)),
    Row("matmul/vector_by_batch", torch.matmul, real(B), real(A, B, C)),
    Row("matmul/matrix_by_vector", torch.matmul, real(M, N), real(N)),
    Row("matmul/vectors", torch.matmul, real(LONG), real(LONG)),
    Row("matmul/outer", torch.matmul, real(M, 1), real(1, N)),
    Row("linear", functional.linear, real(M, N), real(K, N), real(K)),
    Row("linear/batched", functional.linear, real(A, C, B), real(C, B), real(C)),
    Row("linear/vector", functional.linear, real(N), real(M, N)),
]

# PyTorch refuses images without channels, or gives them a shape that makes no sense.
IN, OUT = Size(2, 19, may_be_empty=False), Size(2, 21, may_be_empty=False)
HEIGHT, WIDTH = Size(4, 35), Size(3, 31)
IMAGES = real(BATCH, IN, HEIGHT, WIDTH)
ONE_CHANNEL = real(BATCH, 1, HEIGHT, WIDTH)
WIDE_IMAGE = real(1, IN, Size(5, 71), Size(6, 75))


def conv2d(name: str, x: Input, *weight: Size | int, bias: bool = False, **options: int | tuple[int, int]) -> Row:
    # Whether padding times a NaN weight is NaN depends on the algorithm, in PyTorch too.
    parameters = [real(*weight, finite=True), *([real(weight[0], finite=True)] if bias else [])]
    return Row(name, partial(functional.conv2d, **options), x, *parameters)


CONVOLUTIONS = [
    conv2d("conv2d", IMAGES, OUT, IN, 3, 2, bias=True),
    conv2d("conv2d/padded", ONE_CHANNEL, OUT, 1, 3, 3, bias=True, padding=1),
    conv2d("conv2d/unread_rows", WIDE_IMAGE, OUT, IN, 2, 2, stride=(2, 3)),
    conv2d("conv2d/dilated", WIDE_IMAGE, 1, IN, 2, 3, stride=(1, 2), padding=(0, 1), dilation=(3, 2)),
    conv2d("conv2d/groups", real(BATCH, 4, 2, Size(2, 1001)), 6, 2, 2, 2, bias=True, groups=2),
    conv2d("conv2d/depthwise", real(1, 3, HEIGHT, WIDTH), 3, 1, 3, 3, stride=2, padding=1, groups=3),
    conv2d("conv2d/pointwise", real(1, IN, HEIGHT, WIDTH), OUT, IN, 1, 1, stride=2),
    conv2d("conv2d/one_pixel", real(BATCH, IN, 1, 1), OUT, IN, 3, 3, bias=True, padding=1),
    conv2d("conv2d/wide_padding", real(1, 1, 1, WIDTH), 1, 1, 1, 2, bias=True, padding=(1, 3)),
    conv2d("conv2d/unbatched", real(IN, HEIGHT, WIDTH), OUT, IN, 2, 2, bias=True),
]

max_pool2d, avg_pool2d = functional.max_pool2d, functional.avg_pool2d
FEW_IMAGES = real(Size(1, 5), IN, HEIGHT, WIDTH)

POOLS = [
    Row("max_pool2d", lambda x: max_pool2d(x, 2), IMAGES),
    Row("max_pool2d/overlapping", lambda x: max_pool2d(x, (3, 2), stride=1), FEW_IMAGES),
    Row("max_pool2d/padded", lambda x: max_pool2d(x, 3, stride=2, padding=1), FEW_IMAGES),
    Row("max_pool2d/gaps", lambda x: max_pool2d(x, (1, 2), stride=(3, 2), padding=(0, 1)), ONE_CHANNEL),
    Row("max_pool2d/unbatched", lambda x: max_pool2d(x, 2), real(IN, HEIGHT, WIDTH)),
    Row("max_pool2d/wide_window", lambda x: max_pool2d(x, (1, 2 * x.shape[3] // 3)), real(1, IN, 1, Size(3, 1001))),
    Row("avg_pool2d", lambda x: avg_pool2d(x, 2), IMAGES),
    Row("avg_pool2d/overlapping", lambda x: avg_pool2d(x, (3, 2), stride=1), FEW_IMAGES),
    Row("avg_pool2d/padded", lambda x: avg_pool2d(x, 3, stride=2, padding=1), FEW_IMAGES),
    Row("avg_pool2d/padding_not_counted", lambda x: avg_pool2d(x, 3, 2, 1, count_include_pad=False), FEW_IMAGES),
    Row("avg_pool2d/gaps", lambda x: avg_pool2d(x, (1, 2), stride=(3, 2), padding=(0, 1)), ONE_CHANNEL),
    Row("avg_pool2d/unbatched", lambda x: avg_pool2d(x, 2), real(IN, HEIGHT, WIDTH)),
]


def batch_norm(x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    return functional.batch_norm(x, None, None, weight, bias, training=True, eps=eps)


def batch_norm_inference(
    x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    """The formula, since PyTorch's function has no gradient for the statistics."""
    y = (x.movedim(1, -1) - mean) * torch.rsqrt(variance + 1e-5)
    return (y if weight is None else y * weight + bias).movedim(-1, 1)


def statistic_input(x: Tensor) -> Tensor:
    """Batch norm's statistics carry no gradient, and are f32 for f16 and bf16."""
    return x.detach().to(torch.promote_types(x.dtype, torch.float32))


SMALL_IMAGES = real(BATCH, IN, Size(1, 35), WIDTH)
SCALE = real(IN, finite=True)

NORMS = [
    Row("batch_norm", batch_norm, SMALL_IMAGES, SCALE, SCALE),
    Row("batch_norm/matrix", partial(batch_norm, eps=0.25), real(N, M)),
    Row("batch_norm/weight", batch_norm, real(A, IN, B), SCALE),
    Row("batch_norm/bias", lambda x, bias: batch_norm(x, bias=bias), real(BATCH, IN, 1, A, C), SCALE),
    Row("batch_norm/mean", lambda x: statistic_input(x).mean((0, 2, 3)), SMALL_IMAGES, smooth=False),
    Row("batch_norm/variance", lambda x: statistic_input(x).var((0, 2, 3), correction=0), SMALL_IMAGES, smooth=False),
    Row("batch_norm/inference", batch_norm_inference, SMALL_IMAGES, SCALE, positive(IN), SCALE, SCALE),
    Row("batch_norm/inference_matrix", batch_norm_inference, real(M, N), real(N), positive(N)),
    Row("layer_norm", lambda x, *affine: functional.layer_norm(x, x.shape[-1:], *affine), real(M, K), real(K), real(K)),
    Row("layer_norm/plain", lambda x: functional.layer_norm(x, x.shape[-1:], eps=0.25), real(A, C, B)),
    Row("layer_norm/two_axes", lambda x, w: functional.layer_norm(x, w.shape, w), real(A, B, C), real(B, C)),
    Row("layer_norm/whole", lambda x, b: functional.layer_norm(x, b.shape, bias=b), real(LONG), real(LONG)),
]

attention = functional.scaled_dot_product_attention
QUERIES, KEYS, HEADS = Size(2, 211), Size(3, 197), Size(2, 3)
FEATURES = Size(2, 24, may_be_empty=False)


def heads(*shape: Size | int, finite: bool = False) -> Input:
    return real(*shape, low=-1.5, high=1.5, finite=finite)


def attention_inputs(*leading: Size | int, values: Size | int = FEATURES) -> list[Input]:
    """Whether a masked NaN spreads differs between PyTorch's own kernels, so there is none."""
    shapes = [(QUERIES, FEATURES), (KEYS, FEATURES), (KEYS, values)]
    return [heads(*leading, *shape, finite=True) for shape in shapes]


def banded(q: Tensor, k: Tensor, v: Tensor, window: int, causal: bool, lengths: Tensor | None = None) -> Tensor:
    """Attention in a window. With lengths, the queries are the last of each sequence's positions."""
    keys, places = torch.arange(k.shape[-2]), torch.arange(q.shape[-2])[:, None]
    ends = torch.tensor(k.shape[-2]) if lengths is None else lengths.view(-1, 1, 1, 1)
    if lengths is not None:
        places = places + ends - q.shape[-2]
    seen = ((keys - places).abs() < window) & (keys < ends) & ((keys <= places) | (not causal))
    return attention(q, k, v, seen, enable_gqa=True)


def grouped_inputs(queries: Size | int = QUERIES) -> list[Input]:
    return [heads(2, 4, queries, FEATURES, finite=True), *attention_inputs(2, 2)[1:]]


def rotated(x: Tensor, positions: Tensor, frequencies: Tensor, interleaved: bool) -> Tensor:
    """Each pair of features is a complex number."""
    count = 2 * len(frequencies)
    pairs = x[..., :count].unflatten(-1, (-1, 2)) if interleaved else x[..., :count].unflatten(-1, (2, -1)).mT
    angles = positions[..., None] * frequencies
    turned = torch.view_as_real(torch.view_as_complex(pairs.double().contiguous()) * torch.exp(1j * angles))
    return torch.cat([(turned if interleaved else turned.mT).flatten(-2).to(x.dtype), x[..., count:]], -1)


def quantized_linear(bits: int, x: Tensor, bias: Tensor) -> Tensor:
    """The codes and the ranges of the weight follow a formula. A group has 16 columns."""
    rows, columns = torch.arange(len(bias))[:, None], torch.arange(x.shape[-1])
    weight = (37 * rows + 11 * columns) % 2**bits * (1 + (rows + columns // 16) % 3).double() / 2**bits - 1
    return functional.linear(x, weight.to(x.dtype), bias)


def places(*shape: Size | int) -> Input:
    return Input(shape, 0, 3000, torch.int64)


FREQUENCIES = 100 ** -(torch.arange(3, dtype=torch.float64) / 3)

ATTENTIONS = [
    Row("attention/grouped", partial(attention, is_causal=True, enable_gqa=True), *grouped_inputs()),
    Row("attention/window", partial(banded, window=2, causal=False), *attention_inputs(2, HEADS)),
    Row("attention/causal_window", partial(banded, window=70, causal=True), *grouped_inputs()),
    Row(
        "attention/lengths", lambda q, k, v, n: banded(q, k, v, 10**6, True, n), *grouped_inputs(), labels(2, into=KEYS)
    ),
    Row(
        "attention/decoding",
        lambda q, k, v, n: banded(q, k, v, 10**6, True, n),
        *grouped_inputs(1),
        labels(2, into=KEYS),
    ),
    Row("rotary_embedding", lambda x, p: rotated(x, p, FREQUENCIES, False), heads(HEADS, QUERIES, 6), places(QUERIES)),
    Row("rotary_embedding/part", lambda x, p: rotated(x, p, FREQUENCIES[:2], True), heads(2, QUERIES, 5), places(2, 1)),
    Row("attention", attention, *attention_inputs(2, HEADS)),
    Row("attention/matrices", partial(attention, scale=0.25), *attention_inputs(values=Size(3, 37))),
    Row("attention/non_finite", attention, heads(3, 2), heads(4, 2, finite=True), heads(4, 2, finite=True)),
    Row("attention/causal", partial(attention, is_causal=True), *attention_inputs(HEADS)),
    Row("attention/mask", attention, *attention_inputs(2, HEADS), mask(2, 1, QUERIES, KEYS)),
    Row("attention/key_mask", lambda q, k, v, m: attention(q, k, v, m[None]), *attention_inputs(HEADS), mask(KEYS)),
    Row("attention/bias", attention, *attention_inputs(HEADS), heads(QUERIES, KEYS, finite=True)),
    Row("attention/faint_dropout", attention, *attention_inputs(HEADS), heads(QUERIES, KEYS, finite=True)),
    Row("attention/shared_keys", attention, attention_inputs(2, 2, 2)[0], *attention_inputs(2, 1)[1:]),
]

COLUMNS, OUTPUTS = Size(3, 203, may_be_empty=False), Size(2, 149)
QUANTIZED = [
    Row(f"linear/{bits}_bits{name}", partial(quantized_linear, bits), heads(rows, COLUMNS, finite=True), heads(OUTPUTS))
    for bits in (8, 4)
    for name, rows in (("", Size(2, 37)), ("/few_rows", Size(1, 7)))
]

cross_entropy = functional.cross_entropy
CLASSES = Size(3, 331, may_be_empty=False)

SOFTMAXES = [
    Row("softmax", lambda x: x.softmax(-1), real(M, N)),
    Row("softmax/0", lambda x: x.softmax(0), real(N, M)),
    Row("softmax/middle", lambda x: x.softmax(1), real(A, B, C)),
    Row("softmax/short_rows", lambda x: x.softmax(-1), real(LONG, 3)),
    Row("log_softmax", lambda x: x.log_softmax(-1), real(M, N)),
    Row("log_softmax/middle", lambda x: x.log_softmax(1), real(A, B, C)),
    Row("log_softmax/long_rows", lambda x: x.log_softmax(-1), real(3, LONG)),
]

LOSSES = [
    Row("cross_entropy", cross_entropy, real(M, CLASSES), labels(M, into=CLASSES)),
    Row("cross_entropy/sum", partial(cross_entropy, reduction="sum"), real(M, 3), Input((M,), 0, 2, torch.uint8)),
    Row("cross_entropy/none", partial(cross_entropy, reduction="none"), real(A, B, C), labels(A, C, into=B)),
    Row("cross_entropy/unbatched", cross_entropy, real(CLASSES), labels(into=CLASSES)),
    Row("cross_entropy/probabilities", cross_entropy, real(M, CLASSES), real(M, CLASSES, low=0, high=1)),
    Row("mse_loss", functional.mse_loss, real(M, N), real(M, N)),
    Row("mse_loss/sum", partial(functional.mse_loss, reduction="sum"), real(M, 3), real(M, 3)),
    Row("mse_loss/none", partial(functional.mse_loss, reduction="none"), real(M, N), real(M, N)),
]


def uniform_bits(like: Tensor, stream: tuple[int, int], dtypes: tuple[torch.dtype, ...]) -> Tensor:
    """Successive draws in the shape of `like`, scaled to integers so that every bit is compared."""
    source = Stream(*stream)
    draws = [source.uniform(tuple(like.shape), dtype) * 2 / torch.finfo(dtype).eps for dtype in dtypes]
    return torch.stack([draw.long() for draw in draws])


def uniform(name: str, seed: int, block: int, *dtypes: torch.dtype) -> Row:
    like = real(Size(5, 100003), finite=True)
    return Row(name, partial(uniform_bits, stream=(seed, block), dtypes=dtypes), like, dtypes=(torch.float64,))


def adamw(start: Tensor, *gradients: Tensor, **options: float | tuple[float, float]) -> Tensor:
    parameter = start.detach().clone()
    optimizer = torch.optim.AdamW([parameter], **options)
    for gradient in gradients:
        parameter.grad = gradient.detach()
        optimizer.step()
    return parameter


STATEFUL = [
    uniform("uniform/f32", 0, 0, torch.float32, torch.float32),
    uniform("uniform/mixed", 0x0123456789ABCDEF, 0, torch.float64, torch.float32, torch.float64),
    uniform("uniform/late", 7, 2**32 - 1, torch.float32, torch.float64),
    Row("adamw", adamw, real(M, N), real(M, N), real(M, N), smooth=False),
    Row(
        "adamw/options",
        partial(adamw, lr=0.25, betas=(0.5, 0.75), eps=0.125, weight_decay=0.5),
        *[real(M, N)] * 4,
        smooth=False,
    ),
]

FAMILIES = {
    "arithmetic": ARITHMETIC,
    "real_functions": REAL_FUNCTIONS,
    "activation": ACTIVATIONS,
    "comparison": COMPARISONS,
    "reduction": REDUCTIONS,
    "view": VIEWS,
    "gather": GATHERS,
    "matmul": MATMULS,
    "convolution": CONVOLUTIONS,
    "pooling": POOLS,
    "normalization": NORMS,
    "softmax": SOFTMAXES,
    "attention": ATTENTIONS,
    "quantization": QUANTIZED,
    "loss": LOSSES,
    "stateful": STATEFUL,
}
