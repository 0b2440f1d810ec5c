"""Rows of the op table for the loop over time of an LSTM or a GRU, from PyTorch's single cells."""

from functools import partial

import torch
from row import Input, Row, Size, mask, real
from torch import Tensor

STEPS = Size(2, 5, may_be_empty=False)
BATCH = Size(2, 19)
HIDDEN = Size(2, 43, may_be_empty=False)


def states(gates: int, projected: Tensor, weight: Tensor, bias: Tensor, initial: Tensor, active: Tensor) -> Tensor:
    """The gates, and the parts of a state, have an axis of their own."""
    identity = torch.eye(bias.numel(), dtype=bias.dtype)
    parameters = identity, weight.flatten(0, 1), torch.zeros_like(bias).flatten(), bias.flatten()
    found = [initial]
    for terms, running in zip(projected.flatten(2), active, strict=True):
        last = found[-1].unbind(1)
        parts = torch.lstm_cell(terms, last, *parameters) if gates == 4 else [torch.gru_cell(terms, *last, *parameters)]
        found.append(torch.where(running[:, None, None], torch.stack(parts, 1), found[-1]))
    return torch.stack(found[1:])


def inputs(gates: int, parts: int) -> list[Input]:
    return [
        real(STEPS, BATCH, gates, HIDDEN, finite=True),  # The identity would spread a NaN over all the gates.
        real(gates, HIDDEN, HIDDEN, low=-0.5, high=0.5, finite=True),
        real(gates, HIDDEN, low=-1, high=1),
        real(BATCH, parts, HIDDEN, low=-1, high=1),
        mask(STEPS, BATCH),
    ]


FAMILIES = {
    "recurrent": [Row("rnn/lstm", partial(states, 4), *inputs(4, 2)), Row("rnn/gru", partial(states, 3), *inputs(3, 1))]
}
