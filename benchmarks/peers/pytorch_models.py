"""The workloads' models in PyTorch, with the parameter names of those in examples/models/."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from definitions import GPT2, GPT_SMALL, LSTM_STEPS, LSTM_VOCABULARY, GptSizes
from torch import Tensor, nn
from torch.nn import functional


def mlp(activation: type[nn.Module], width: int) -> nn.Module:
    layers = OrderedDict(
        hidden1=nn.Linear(784, width),
        activation1=activation(inplace=True),
        hidden2=nn.Linear(width, width),
        activation2=activation(inplace=True),
        head=nn.Linear(width, 10),
    )
    return nn.Sequential(layers)


def cnn() -> nn.Module:
    layers = OrderedDict(
        conv1=nn.Conv2d(1, 32, 3, padding=1),
        norm1=nn.BatchNorm2d(32),
        relu1=nn.ReLU(inplace=True),
        pool1=nn.MaxPool2d(2),
        conv2=nn.Conv2d(32, 64, 3, padding=1),
        norm2=nn.BatchNorm2d(64),
        relu2=nn.ReLU(inplace=True),
        pool2=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        hidden=nn.Linear(3136, 128),
        relu3=nn.ReLU(inplace=True),
        head=nn.Linear(128, 10),
    )
    return nn.Sequential(layers)


class WordModel(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(LSTM_VOCABULARY, width)
        self.lstm = nn.LSTM(width, width, num_layers=2)
        self.head = nn.Linear(width, LSTM_VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.lstm(self.embedding(tokens))[0])


class GptLinear(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.empty(inputs, outputs)), nn.Parameter(torch.empty(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight.T, self.bias)


class GptBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.ModuleDict({"c_attn": GptLinear(width, 3 * width), "c_proj": GptLinear(width, width)})
        self.mlp = nn.ModuleDict({"c_fc": GptLinear(width, 4 * width), "c_proj": GptLinear(4 * width, width)})

    def forward(self, x: Tensor) -> Tensor:
        parts = self.attn.c_attn(self.ln_1(x)).chunk(3, -1)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attn.c_proj(attended.transpose(1, 2).flatten(2))
        return x + self.mlp.c_proj(functional.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class Gpt(nn.Module):  # type: ignore[misc]
    def __init__(self, sizes: GptSizes, width: int) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(sizes.vocabulary, width), nn.Embedding(sizes.context, width)
        self.h = nn.Sequential(*(GptBlock(width, sizes.heads) for _ in range(sizes.layers)))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.linear(self.ln_f(self.h(self.wte(tokens) + self.wpe.weight)), self.wte.weight)


def conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


class Bottleneck(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, channels: int, stride: int) -> None:
        super().__init__()
        outputs = 4 * channels
        self.conv1, self.bn1 = conv(inputs, channels, 1), nn.BatchNorm2d(channels)
        self.conv2, self.bn2 = conv(channels, channels, 3, stride), nn.BatchNorm2d(channels)
        self.conv3, self.bn3 = conv(channels, outputs, 1), nn.BatchNorm2d(outputs)
        projection = [conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)] if inputs != outputs else []
        self.downsample = nn.Sequential(*projection)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()
        return self.bn3(self.conv3(y)).add_(self.downsample(x)).relu_()


def resnet50() -> nn.Module:
    layers = OrderedDict(
        conv1=conv(3, 64, 7, 2), bn1=nn.BatchNorm2d(64), relu=nn.ReLU(inplace=True), pool=nn.MaxPool2d(3, 2, 1)
    )
    for stage, blocks in enumerate([3, 4, 6, 3]):
        channels = 64 << stage
        first = Bottleneck(2 * channels, channels, 2) if stage else Bottleneck(64, channels, 1)
        rest = (Bottleneck(4 * channels, channels, 1) for _ in range(blocks - 1))
        layers[f"layer{stage + 1}"] = nn.Sequential(first, *rest)
    layers.update(mean=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(2048, 1000))
    return nn.Sequential(layers)


@dataclass(frozen=True)
class Classifier:
    # Takes the width.
    make: Callable[[int], nn.Module]
    # With -1 for the batch.
    input_shape: tuple[int, ...]
    # The devices that run it under bf16 autocast.
    autocast_on: tuple[str, ...] = ()
    # Whether even eager code has AdamW in plain ops.
    plain_adamw: bool = False


CLASSIFIERS = {
    "mlp": Classifier(partial(mlp, nn.ReLU), (-1, 784)),
    "mlp-custom": Classifier(partial(mlp, nn.SiLU), (-1, 784), plain_adamw=True),
    "cnn": Classifier(lambda _: cnn(), (-1, 1, 28, 28)),
    "lstm": Classifier(WordModel, (LSTM_STEPS, -1)),
    "gpt-small": Classifier(partial(Gpt, GPT_SMALL), (-1, GPT_SMALL.context)),
    "gpt-autocast": Classifier(partial(Gpt, GPT_SMALL), (-1, GPT_SMALL.context), autocast_on=("cpu", "cuda")),
    "gpt2": Classifier(partial(Gpt, GPT2), (-1, GPT2.context), autocast_on=("cuda",)),
    "resnet50": Classifier(lambda _: resnet50(), (-1, 3, 224, 224), autocast_on=("cuda",)),
}
