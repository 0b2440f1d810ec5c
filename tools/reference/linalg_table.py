"""Rows of the op table for linear algebra. tests/ops/table/rows/linalg.cc makes the same matrices from the inputs."""

import math

import torch
from row import F64, WIDE, Input, Row, Size, joined, real
from torch import Tensor, linalg

# The large sizes reach the blocked algorithms, and more than one panel of right sides.
BATCH, N, TALL, SIDES = Size(2, 2), Size(3, 67), Size(4, 75, may_be_empty=False), Size(2, 131)


def noise(*shape: Size | int) -> Input:
    return real(*shape, low=-1, high=1, finite=True)


def shifted(x: Tensor, diagonal: Tensor | float) -> Tensor:
    rows, columns = x.shape[-2:]
    return x / math.sqrt(max(rows, columns, 1)) + diagonal * torch.eye(rows, columns, dtype=x.dtype)


def regular(x: Tensor) -> Tensor:
    """Well conditioned, but only if rows are exchanged."""
    return shifted(x, 3).roll(-1, -2)


def definite(x: Tensor) -> Tensor:
    return shifted(x @ x.mT / math.sqrt(max(x.shape[-1], 1)), 1)


def spread(x: Tensor) -> Tensor:
    """With singular values that lie apart; and eigenvalues, if `x` is symmetric."""
    return shifted(x, 3 * torch.arange(1, x.shape[-1] + 1, dtype=x.dtype))


def symmetric(x: Tensor) -> Tensor:
    return spread((x + x.mT) / 2)


def of_rank_two(left: Tensor, right: Tensor) -> Tensor:
    return shifted(left, 2) @ shifted(right, 2)


def signs(columns: Tensor) -> Tensor:
    """Those that make the largest element of each column positive."""
    return columns.gather(-2, columns.abs().argmax(-2, keepdim=True)).sign().detach()


def outside(columns: Tensor) -> Tensor:
    """The projector on what orthonormal columns do not span."""
    return torch.eye(columns.shape[-2], dtype=columns.dtype) - columns @ columns.mT


def qr(a: Tensor) -> tuple[Tensor, Tensor]:
    q, r = linalg.qr(a)
    flips = r.diagonal(dim1=-2, dim2=-1).sign().detach()
    return q * flips.unsqueeze(-2), r * flips.unsqueeze(-1)


def complete_qr(a: Tensor) -> Tensor:
    q, r = qr(a)
    return joined(q, outside(q), torch.cat([r, torch.zeros_like(a[..., 2:, :])], -2))


def eigh(a: Tensor) -> Tensor:
    values, vectors = linalg.eigh(a)
    return joined(values, vectors * signs(vectors) if a.numel() else vectors)


def svd(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    u, s, vh = linalg.svd(a, full_matrices=False)
    return (u * signs(u), s, vh * signs(u).mT) if a.numel() else (u, s, vh)


def full_svd(a: Tensor) -> Tensor:
    u, s, vh = svd(a)
    return joined(u, s, vh, outside(vh.mT))


def triangular(a: Tensor, b: Tensor) -> Tensor:
    a = shifted(a, 3)
    return joined(
        *(linalg.solve_triangular(a, b, upper=up, unitriangular=unit) for up in (False, True) for unit in (False, True))
    )


def vector_norms(x: Tensor) -> Tensor:
    return joined(*(linalg.vector_norm(x, order, -1) for order in (1, 3, 0.5, -2, math.inf, -math.inf)))


def matrix_norms(a: Tensor) -> Tensor:
    return joined(*(linalg.matrix_norm(a, order) for order in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)))


SYSTEMS = [
    Row("solve", lambda a, b: linalg.solve(regular(a), b), noise(BATCH, N, N), noise(N, SIDES), dtypes=WIDE),
    Row("solve/vector", lambda a, b: linalg.solve(regular(a), b), noise(3, 3), noise(3), dtypes=WIDE),
    Row("solve/one_matrix", lambda a, b: linalg.solve(regular(a), b), noise(3, 3), noise(2, 3, 2), dtypes=F64),
    Row("solve_triangular", triangular, noise(2, 1, 3, 3), noise(2, 3, 1), dtypes=F64),
    Row("inv", lambda a: linalg.inv(regular(a)), noise(2, 3, 3), dtypes=F64),
    Row("det", lambda a: linalg.det(regular(a) / 3), noise(BATCH, N, N), dtypes=WIDE),
    Row("slogdet", lambda a: joined(*linalg.slogdet(regular(a))), noise(2, 2, 2), dtypes=F64),
    Row("pinv", lambda a, b: linalg.pinv(of_rank_two(a, b), rtol=1e-4), noise(4, 2), noise(2, 3), dtypes=F64),
    Row("pinv/wide", lambda a: linalg.pinv(shifted(a, 2)), noise(2, 2, 3), dtypes=F64),
    Row("lstsq", lambda a, b: linalg.lstsq(shifted(a, 2), b).solution, noise(4, 2), noise(4), dtypes=F64),
    Row("matrix_rank", lambda a, b: linalg.matrix_rank(of_rank_two(a, b)), noise(2, 3, 2), noise(2, 4), dtypes=F64),
]

DECOMPOSITIONS = [
    Row("cholesky", lambda a: linalg.cholesky(definite(a)), noise(BATCH, N, N), dtypes=WIDE),
    Row("cholesky/upper", lambda a: linalg.cholesky(definite(a), upper=True), noise(3, 3), dtypes=F64),
    Row("qr", lambda a: joined(*qr(regular(a))), noise(BATCH, TALL, N), dtypes=WIDE),
    Row("qr/wide", lambda a: joined(*qr(shifted(a, 3))), noise(2, 4), dtypes=F64),
    Row("qr/complete", lambda a: complete_qr(shifted(a, 3)), noise(4, 2), dtypes=F64),
    Row("eigh", lambda a: eigh(symmetric(a)), noise(BATCH, N, N), dtypes=F64),
    Row("eigvalsh", lambda a: linalg.eigvalsh(symmetric(a)), noise(3, 3), dtypes=WIDE),
    Row("svd", lambda a: joined(*svd(spread(a))), noise(BATCH, TALL, N), dtypes=F64),
    Row("svd/full", lambda a: full_svd(spread(a)), noise(2, 4), dtypes=WIDE),
    Row("svdvals", lambda a: linalg.svdvals(spread(a)), noise(2, 2, 3), dtypes=WIDE),
]

OTHERS = [
    Row("vector_norm", lambda x: linalg.vector_norm(x, dim=(0, 2), keepdim=True), real(2, 3, 2), dtypes=F64),
    Row("vector_norm/orders", vector_norms, real(2, 3), dtypes=F64),
    Row("matrix_norm", lambda a: matrix_norms(spread(a)), noise(2, 2, 3), dtypes=F64),
    Row("norm", lambda x: linalg.norm(x, 1, (2, 0), keepdim=True), real(2, 2, 3), dtypes=F64),
    Row("matrix_power", lambda a: linalg.matrix_power(regular(a) / 3, -5), noise(3, 3), dtypes=F64),
    Row("cross", lambda a, b: linalg.cross(a, b, dim=0), real(3, 2), real(3, 1), dtypes=F64),
    Row("outer", torch.outer, real(2), real(3), dtypes=F64),
    Row(
        "diagonal",
        lambda a: joined(linalg.diagonal(a, offset=1), linalg.diagonal(a, offset=-1)),
        real(2, 3, 4),
        dtypes=F64,
    ),
    Row("trace", torch.trace, real(4, 3), dtypes=F64),
]

FAMILIES: dict[str, list[Row]] = {"linalg": [*SYSTEMS, *DECOMPOSITIONS, *OTHERS]}
