"""The workloads of benchmarks/language_model.cc in eager PyTorch."""

from collections.abc import Callable
from pathlib import Path

import torch
from protocol import Step, read_array
from torch import Tensor
from torch.nn import functional

VOCABULARY, WIDTH, MLP_WIDTH, LAYERS, HEADS, KEY_HEADS, HEAD_WIDTH = 49152, 576, 1536, 30, 9, 3, 64
ROPE_BASE, NORM_EPS, GROUP_SIZE = 100000, 1e-5, 64
LORA_RANK, LORA_SCALE = 8, 2

# The outputs and the inputs of a block's matrices, in the order in which they take the pool's groups.
PROJECTIONS = {
    "self_attn.q_proj": (HEADS * HEAD_WIDTH, WIDTH),
    "self_attn.k_proj": (KEY_HEADS * HEAD_WIDTH, WIDTH),
    "self_attn.v_proj": (KEY_HEADS * HEAD_WIDTH, WIDTH),
    "self_attn.o_proj": (WIDTH, HEADS * HEAD_WIDTH),
    "mlp.gate_proj": (MLP_WIDTH, WIDTH),
    "mlp.up_proj": (MLP_WIDTH, WIDTH),
    "mlp.down_proj": (WIDTH, MLP_WIDTH),
}

TOKEN_DTYPES = {"llama-f32": torch.float32, "llama-bf16": torch.bfloat16}


def load(path: Path) -> Tensor:
    return torch.tensor(read_array(path))


class Llama:
    """With a `capacity`, it keeps the keys and values of so many positions."""

    def __init__(self, folder: Path, dtype: torch.dtype, capacity: int = 0) -> None:
        pool, used = load(folder / "pool.f32").view(-1, GROUP_SIZE).to(dtype), 0

        def matrix(rows: int, columns: int) -> Tensor:
            nonlocal used
            first, used = used, used + rows * columns // GROUP_SIZE
            return pool.index_select(0, torch.arange(first, used) % len(pool)).view(rows, columns)

        self.embedding = matrix(VOCABULARY, WIDTH)
        self.weights = {(layer, name): matrix(*shape) for layer in range(LAYERS) for name, shape in PROJECTIONS.items()}
        self.norm_weight = torch.ones(WIDTH, dtype=dtype)
        self.adapters: dict[tuple[int, str], tuple[Tensor, Tensor]] = {}
        self.caches = torch.zeros(LAYERS, 2, 1, KEY_HEADS, capacity, HEAD_WIDTH, dtype=dtype) if capacity else None
        self.frequencies = ROPE_BASE ** (-torch.arange(0, HEAD_WIDTH, 2, dtype=torch.float64) / HEAD_WIDTH)

    def norm(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, (WIDTH,), self.norm_weight, NORM_EPS)

    def project(self, layer: int, name: str, x: Tensor) -> Tensor:
        y = functional.linear(x, self.weights[layer, name])
        if not self.adapters:
            return y
        a, b = (adapter.to(x.dtype) for adapter in self.adapters[layer, name])
        return y + functional.linear(functional.linear(x, a) * LORA_SCALE, b)

    def attend(self, layer: int, x: Tensor, start: int, cos: Tensor, sin: Tensor) -> Tensor:
        query, key, value = (
            self.project(layer, f"self_attn.{letter}_proj", x).unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2)
            for letter in "qkv"
        )
        query, key = (torch.addcmul(each * cos, each.roll(HEAD_WIDTH // 2, -1), sin) for each in (query, key))
        if self.caches is not None:
            keys, values = self.caches[layer, :, :, :, : start + x.shape[1]]
            keys[:, :, start:], values[:, :, start:] = key, value
            key, value = keys, values
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=start == 0, enable_gqa=True)
        return self.project(layer, "self_attn.o_proj", mixed.transpose(1, 2).flatten(2))

    def features(self, tokens: Tensor, start: int = 0) -> Tensor:
        """After the start, it takes one token at a time."""
        x = functional.embedding(tokens[None], self.embedding)
        angles = torch.arange(start, start + len(tokens))[:, None] * self.frequencies
        cos, sin = angles.cos().repeat(1, 2).to(x.dtype), torch.cat([-angles.sin(), angles.sin()], 1).to(x.dtype)
        for layer in range(LAYERS):
            x = x + self.attend(layer, self.norm(x), start, cos, sin)
            normed = self.norm(x)
            gate, up = (self.project(layer, name, normed) for name in ("mlp.gate_proj", "mlp.up_proj"))
            x = x + self.project(layer, "mlp.down_proj", functional.silu(gate) * up)
        return x[0]

    def logits(self, tokens: Tensor, start: int = 0) -> Tensor:
        return functional.linear(self.norm(self.features(tokens, start)), self.embedding)


def token_step(workload: str, folder: Path) -> Step:
    prompt, token = load(folder / "prompt.i64"), load(folder / "token.i64")
    model = Llama(folder, TOKEN_DTYPES[workload], len(prompt) + 1)
    model.features(prompt)

    def step() -> tuple[Tensor]:
        with torch.inference_mode():
            return (model.logits(token, len(prompt)),)

    return step


def lora_problem(folder: Path) -> tuple[list[Tensor], Callable[[], Tensor]]:
    """The adapters, and the function that gives the loss."""
    model, tokens, labels = Llama(folder, torch.bfloat16), load(folder / "inputs.i64"), load(folder / "labels.i64")
    for layer, name in model.weights:
        a, b = (load(folder / f"model.layers.{layer}.{name}.lora_{letter}.weight.f32") for letter in "AB")
        model.adapters[layer, name] = a.view(LORA_RANK, -1).requires_grad_(), b.view(-1, LORA_RANK).requires_grad_()
    adapters = [adapter for pair in model.adapters.values() for adapter in pair]
    return adapters, lambda: functional.cross_entropy(model.logits(tokens).float(), labels)
