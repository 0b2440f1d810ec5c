"""Writes PyTorch's results for the recurrent layers, and for the example models that are built on them.

Run it with `$(tools/environment pytorch)/bin/python`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

TESTS = Path(__file__).resolve().parents[2] / "tests"
STEPS = 10
PADDING, START, END, TOKENS = 256, 257, 258, 259

Tensors = dict[str, Tensor]


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}/{name}": tensor.detach().clone().contiguous() for name, tensor in tensors.items()}


def with_lengths(layer: nn.RNNBase, x: Tensor, state: Any, lengths: Tensor) -> tuple[Tensor, Any]:
    output, last = layer(pack_padded_sequence(x, lengths, layer.batch_first, enforce_sorted=False), state)
    return pad_packed_sequence(output, layer.batch_first, total_length=x.shape[int(layer.batch_first)])[0], last


def layer_case(
    layer: nn.Module, x: Tensor, state_shape: tuple[int, ...] = (), lengths: Tensor | None = None
) -> Tensors:
    """The results, and the gradients of the sum of their sines."""
    names = ["hidden", "cell"] if isinstance(layer, nn.LSTM | nn.LSTMCell) else ["hidden"]
    parts = {name: torch.randn(state_shape) for name in names if state_shape}
    inputs = {name: tensor.requires_grad_() for name, tensor in {"x": x, **parts}.items()}
    state = tuple(parts.values()) if len(parts) > 1 else parts.get("hidden")
    if isinstance(layer, nn.RNNCellBase):
        results, last = {}, layer(x, state)
    else:
        output, last = layer(x, state) if lengths is None else with_lengths(layer, x, state, lengths)
        results = {"output": output}
    results |= dict(zip(names, last if len(names) > 1 else [last], strict=True))
    sources = inputs | dict(layer.named_parameters())
    gradients = torch.autograd.grad(sum(result.sin().sum() for result in results.values()), list(sources.values()))
    return (
        under("state", layer.state_dict())
        | under("inputs", inputs if lengths is None else inputs | {"lengths": lengths})
        | under("results", results)
        | under("gradients", dict(zip(sources, gradients, strict=True)))
    )


def layer_cases() -> Tensors:
    cases: Tensors = {}
    for kind, layer, cell in ("lstm", nn.LSTM, nn.LSTMCell), ("gru", nn.GRU, nn.GRUCell):
        deep = layer(3, 2, num_layers=2, bidirectional=True, batch_first=True)
        for name, case in {
            "plain": layer_case(layer(3, 4), torch.randn(5, 2, 3)),
            "deep": layer_case(deep, torch.randn(3, 6, 3), (4, 3, 2), torch.tensor([2, 5, 1])),
            "one sequence": layer_case(layer(3, 2, num_layers=2, bias=False), torch.randn(4, 3), (2, 2)),
            "cell": layer_case(cell(3, 4), torch.randn(2, 3), (2, 4)),
        }.items():
            cases |= under(f"{kind} {name}", case)
    return cases


def training_case(model: nn.Module, inputs: Tensors, loss_at: Callable[[int], Tensor]) -> Tensors:
    """The losses of ten steps of AdamW, with clipping."""
    start = under("state", model.state_dict())
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02)
    losses = []
    for step in range(STEPS):
        optimizer.zero_grad()
        losses.append(loss_at(step))
        losses[-1].backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        optimizer.step()
    return start | under("inputs", inputs) | under("results", {"losses": torch.stack(losses)})


def word_model_case() -> Tensors:
    model = nn.ModuleDict({"embedding": nn.Embedding(11, 6), "lstm": nn.LSTM(6, 6, 2), "head": nn.Linear(6, 11)})
    windows = torch.randint(11, (STEPS, 5, 3))
    state = None

    def loss_at(step: int) -> Tensor:
        nonlocal state
        hidden, last = model.lstm(model.embedding(windows[step, :-1]), state)
        state = tuple(part.detach() for part in last)
        return functional.cross_entropy(model.head(hidden).flatten(0, 1), windows[step, 1:].flatten())

    return training_case(model, {"windows": windows}, loss_at)


def padded(lengths: Tensor, width: int) -> Tensor:
    positions = torch.arange(width) - lengths[:, None]
    return torch.randint(97, 101, positions.shape).where(positions < -1, END).where(positions < 0, PADDING)


def translator_case() -> Tensors:
    model = nn.ModuleDict(
        {
            "source_embedding": nn.Embedding(TOKENS, 2),
            "target_embedding": nn.Embedding(TOKENS, 2),
            "encoder": nn.GRU(2, 2, batch_first=True, bidirectional=True),
            "decoder": nn.GRU(2, 4, batch_first=True),
            "query": nn.Linear(4, 4),
            "combine": nn.Linear(8, 4),
            "head": nn.Linear(4, TOKENS),
        }
    )
    lengths = torch.tensor([3, 7, 1])
    source, target = padded(lengths, 8), padded(torch.tensor([4, 2, 3]), 4)

    def logits_after(before: Tensor) -> Tensor:
        features, state = with_lengths(model.encoder, model.source_embedding(source), None, lengths)
        hidden = model.decoder(model.target_embedding(before), torch.cat(tuple(state), 1)[None])[0]
        scores = (model.query(hidden) @ features.mT / 2).masked_fill((source == PADDING)[:, None], -torch.inf)
        return model.head(model.combine(torch.cat([hidden, scores.softmax(2) @ features], 2)).tanh())

    def loss_at(_: int) -> Tensor:
        logits = logits_after(functional.pad(target[:, :-1], (1, 0), value=START))
        return functional.cross_entropy(logits.flatten(0, 1), target.flatten(), ignore_index=PADDING)

    written = torch.full((3, 1), START)
    for _ in range(5):
        written = torch.cat([written, logits_after(written)[:, -1:].argmax(2)], 1)
    case = training_case(model, {"source": source, "lengths": lengths, "target": target}, loss_at)
    return case | under("results", {"first translation": written[:, 1:]})


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    save_file(layer_cases(), TESTS / "api/nn/reference/recurrent.safetensors")
    models = under("word model", word_model_case()) | under("translator", translator_case())
    save_file(models, TESTS / "examples/reference/recurrent_models.safetensors")
