"""The workloads' models in MLX, with the parameter names of those in examples/models/."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import mlx.core as mx
import numpy as np
from definitions import GPT_SMALL, LSTM_STEPS, NORM_EPS, NORM_MOMENTUM
from mlx import nn
from weights import initial_statistics, read_parameters

Arrays = dict[str, mx.array]

# Gives the logits, and the new running statistics, from the parameters, the old statistics and the inputs.
Model = Callable[[Arrays, Arrays, mx.array], tuple[mx.array, Arrays]]


def linear(parameters: Arrays, name: str, x: mx.array) -> mx.array:
    return mx.addmm(parameters[f"{name}.bias"], x, parameters[f"{name}.weight"])


def mlp(
    activation: Callable[[mx.array], mx.array], parameters: Arrays, statistics: Arrays, x: mx.array
) -> tuple[mx.array, Arrays]:
    x = activation(linear(parameters, "hidden1", x))
    x = activation(linear(parameters, "hidden2", x))
    return linear(parameters, "head", x), statistics


def cnn(parameters: Arrays, statistics: Arrays, x: mx.array) -> tuple[mx.array, Arrays]:
    updated = {}
    for conv, norm in ("conv1", "norm1"), ("conv2", "norm2"):
        x = mx.conv2d(x, parameters[f"{conv}.weight"], padding=1) + parameters[f"{conv}.bias"]

        count = x.size // x.shape[-1]
        mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
        observed = mx.stack([mean, variance * count / (count - 1)])
        updated[norm] = (1 - NORM_MOMENTUM) * statistics[norm] + NORM_MOMENTUM * observed
        scale = mx.rsqrt(variance + NORM_EPS) * parameters[f"{norm}.weight"]
        x = nn.MaxPool2d(2)(nn.relu((x - mean) * scale + parameters[f"{norm}.bias"]))
    x = nn.relu(linear(parameters, "hidden", x.transpose(0, 3, 1, 2).flatten(1)))
    return linear(parameters, "head", x), updated


def lstm_layer(parameters: Arrays, layer: int, x: mx.array) -> mx.array:
    """The loop of nn.LSTM, which has one bias where this model has two."""
    weight_ih, weight_hh, bias_ih, bias_hh = (
        parameters[f"lstm.{name}_l{layer}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    hidden = cell = mx.zeros(x.shape[1:])
    outputs = []
    for projected in mx.split(mx.addmm(bias_ih + bias_hh, x.flatten(0, 1), weight_ih), len(x)):
        enter, forget, candidate, leave = mx.split(mx.addmm(projected, hidden, weight_hh), 4, axis=-1)
        cell = mx.sigmoid(forget) * cell + mx.sigmoid(enter) * mx.tanh(candidate)
        hidden = mx.sigmoid(leave) * mx.tanh(cell)
        outputs.append(hidden)
    return mx.stack(outputs)


def lstm(parameters: Arrays, statistics: Arrays, tokens: mx.array) -> tuple[mx.array, Arrays]:
    x = lstm_layer(parameters, 1, lstm_layer(parameters, 0, parameters["embedding.weight"][tokens]))
    return linear(parameters, "head", x.flatten(0, 1)), statistics


def layer_norm(parameters: Arrays, name: str, x: mx.array) -> mx.array:
    return mx.fast.layer_norm(x, parameters[f"{name}.weight"], parameters[f"{name}.bias"], NORM_EPS)


def gpt_small(parameters: Arrays, statistics: Arrays, tokens: mx.array) -> tuple[mx.array, Arrays]:
    x = (parameters["wte.weight"][tokens] + parameters["wpe.weight"]).flatten(0, 1)
    for block in (f"h.{layer}" for layer in range(GPT_SMALL.layers)):
        packed = linear(parameters, f"{block}.attn.c_attn", layer_norm(parameters, f"{block}.ln_1", x))
        heads = mx.split(packed.reshape(*tokens.shape, 3 * GPT_SMALL.heads, -1).swapaxes(1, 2), 3, axis=1)
        attended = mx.fast.scaled_dot_product_attention(*heads, scale=heads[0].shape[-1] ** -0.5, mask="causal")
        x = x + linear(parameters, f"{block}.attn.c_proj", attended.swapaxes(1, 2).reshape(x.shape))
        widened = linear(parameters, f"{block}.mlp.c_fc", layer_norm(parameters, f"{block}.ln_2", x))
        x = x + linear(parameters, f"{block}.mlp.c_proj", nn.gelu_approx(widened))
    return layer_norm(parameters, "ln_f", x) @ parameters["wte.weight"].T, statistics


# Each has the model, and the shape of its input.
CLASSIFIERS: dict[str, tuple[Model, tuple[int, ...]]] = {
    "mlp": (partial(mlp, nn.relu), (-1, 784)),
    "mlp-custom": (partial(mlp, nn.silu), (-1, 784)),
    "cnn": (cnn, (-1, 28, 28, 1)),
    "lstm": (lstm, (LSTM_STEPS, -1)),
    "gpt-small": (gpt_small, (-1, GPT_SMALL.context)),
}


def load_model(folder: Path) -> tuple[Arrays, Arrays]:
    """The parameters, and the running statistics. A convolution's kernel has its outputs first."""
    arrays = read_parameters(folder)
    parameters = {
        name: mx.array(np.ascontiguousarray(np.moveaxis(array, -1, 0) if array.ndim == 4 else array))
        for name, array in arrays.items()
    }
    return parameters, {name: mx.array(array) for name, array in initial_statistics(arrays).items()}
