"""The workloads' models in JAX, with the parameter names of those in examples/models/."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
from definitions import GPT_SMALL, LSTM_STEPS, NORM_EPS, NORM_MOMENTUM
from weights import initial_statistics, read_parameters

Arrays = dict[str, jax.Array]

# Gives the logits, and the new running statistics, from the parameters, the old statistics and the inputs.
Model = Callable[[Arrays, Arrays, jax.Array], tuple[jax.Array, Arrays]]


def linear(parameters: Arrays, name: str, x: jax.Array) -> jax.Array:
    return x @ parameters[f"{name}.weight"] + parameters[f"{name}.bias"]


def mlp(
    activation: Callable[[jax.Array], jax.Array], parameters: Arrays, statistics: Arrays, x: jax.Array
) -> tuple[jax.Array, Arrays]:
    x = activation(linear(parameters, "hidden1", x))
    x = activation(linear(parameters, "hidden2", x))
    return linear(parameters, "head", x), statistics


def cnn(parameters: Arrays, statistics: Arrays, x: jax.Array) -> tuple[jax.Array, Arrays]:
    """Channels-last, which is the layout of XLA's CPU convolutions."""
    updated = {}
    for conv, norm in ("conv1", "norm1"), ("conv2", "norm2"):
        layouts = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, parameters[f"{conv}.weight"], (1, 1), "SAME", dimension_numbers=layouts)
        x += parameters[f"{conv}.bias"]

        batch, height, width, channels = x.shape
        count = batch * height * width
        mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
        observed = jnp.stack([mean, variance * count / (count - 1)])
        updated[norm] = (1 - NORM_MOMENTUM) * statistics[norm] + NORM_MOMENTUM * observed
        scale = jax.lax.rsqrt(variance + NORM_EPS) * parameters[f"{norm}.weight"]
        x = jax.nn.relu((x - mean) * scale + parameters[f"{norm}.bias"])

        x = x.reshape(batch, height // 2, 2, width // 2, 2, channels).max((2, 4))
    x = jax.nn.relu(linear(parameters, "hidden", x.transpose(0, 3, 1, 2).reshape(len(x), -1)))
    return linear(parameters, "head", x), updated


def lstm_layer(parameters: Arrays, layer: int, x: jax.Array) -> jax.Array:
    weight_ih, weight_hh, bias_ih, bias_hh = (
        parameters[f"lstm.{name}_l{layer}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )

    def step(state: tuple[jax.Array, jax.Array], projected: jax.Array) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
        enter, forget, candidate, leave = jnp.split(projected + state[0] @ weight_hh, 4, axis=-1)
        cell = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(enter) * jnp.tanh(candidate)
        hidden = jax.nn.sigmoid(leave) * jnp.tanh(cell)
        return (hidden, cell), hidden

    return jax.lax.scan(step, (jnp.zeros_like(x[0]),) * 2, x @ weight_ih + (bias_ih + bias_hh))[1]


def lstm(parameters: Arrays, statistics: Arrays, tokens: jax.Array) -> tuple[jax.Array, Arrays]:
    x = lstm_layer(parameters, 1, lstm_layer(parameters, 0, parameters["embedding.weight"][tokens]))
    return linear(parameters, "head", x.reshape(tokens.size, -1)), statistics


def layer_norm(parameters: Arrays, name: str, x: jax.Array) -> jax.Array:
    return jax.nn.standardize(x, epsilon=NORM_EPS) * parameters[f"{name}.weight"] + parameters[f"{name}.bias"]


def gpt_small(parameters: Arrays, statistics: Arrays, tokens: jax.Array) -> tuple[jax.Array, Arrays]:
    x = (parameters["wte.weight"][tokens] + parameters["wpe.weight"]).reshape(tokens.size, -1)
    for block in (f"h.{layer}" for layer in range(GPT_SMALL.layers)):
        packed = linear(parameters, f"{block}.attn.c_attn", layer_norm(parameters, f"{block}.ln_1", x))
        heads = jnp.split(packed.reshape(*tokens.shape, 3 * GPT_SMALL.heads, -1), 3, axis=2)
        attended = jax.nn.dot_product_attention(*heads, is_causal=True)
        x += linear(parameters, f"{block}.attn.c_proj", attended.reshape(x.shape))
        widened = linear(parameters, f"{block}.mlp.c_fc", layer_norm(parameters, f"{block}.ln_2", x))
        x += linear(parameters, f"{block}.mlp.c_proj", jax.nn.gelu(widened))
    return layer_norm(parameters, "ln_f", x) @ parameters["wte.weight"].T, statistics


# Each has the model, and the shape of its input. With one channel, channels-last moves no element.
CLASSIFIERS: dict[str, tuple[Model, tuple[int, ...]]] = {
    "mlp": (partial(mlp, jax.nn.relu), (-1, 784)),
    "mlp-custom": (partial(mlp, jax.nn.silu), (-1, 784)),
    "cnn": (cnn, (-1, 28, 28, 1)),
    "lstm": (lstm, (LSTM_STEPS, -1)),
    "gpt-small": (gpt_small, (-1, GPT_SMALL.context)),
}


def load_model(folder: Path) -> tuple[Arrays, Arrays]:
    """The parameters, and the running statistics."""
    parameters = read_parameters(folder)
    return jax.device_put(parameters), jax.device_put(initial_statistics(parameters))
