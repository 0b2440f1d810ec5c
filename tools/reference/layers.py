"""Writes tests/api/nn/reference/: what PyTorch's layers and losses give, computed in f64 from f32 values.

Run it with `$(tools/environment pytorch)/bin/python`. For a case called NAME, a file holds:

    NAME/state/KEY       the state dict
    NAME/input/I         the inputs that are differentiated
    NAME/constant/I      the other inputs
    NAME/MODE/output     in the mode "train", and after that in "eval", which is left out if it is the same
    NAME/MODE/rest       in one vector: the gradients of the inputs and of the parameters, and then the buffers

The gradients are those of the output's product with cos(0), cos(1) and so on.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn, randn, tensor

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "api" / "nn" / "reference"


@dataclass(frozen=True)
class Case:
    name: str
    module: nn.Module
    inputs: Sequence[Tensor]
    constants: Sequence[Tensor] = ()
    call: Callable[..., Tensor] = lambda module, *inputs: module(*inputs)
    modes: Sequence[str] = ("train", "eval")


def layer(name: str, module: nn.Module, *shape: int) -> Case:
    return Case(name, module, [randn(shape)])


def layers() -> Iterator[Case]:
    yield layer("Linear", nn.Linear(3, 2), 2, 2, 3)
    yield Case("Embedding", nn.Embedding(5, 3, padding_idx=-2), [], [tensor([[0, 3, 4], [4, 1, 3]])])
    yield layer("Conv1d", nn.Conv1d(4, 2, 3, stride=2, padding=1, dilation=2, groups=2), 2, 4, 7)
    yield layer("Conv1d/edge", nn.Conv1d(1, 2, 3, padding=2, bias=False, padding_mode="replicate"), 1, 4)
    yield layer("Conv2d", nn.Conv2d(2, 3, (2, 3), padding=(1, 2), padding_mode="reflect"), 1, 2, 3, 4)
    yield layer("Conv3d", nn.Conv3d(2, 2, (2, 1, 3), stride=(2, 1, 1), padding=(1, 0, 1)), 1, 2, 3, 2, 3)
    yield layer("ConvTranspose1d", nn.ConvTranspose1d(2, 6, 3, 2, 1, 1, groups=2, dilation=3), 2, 2, 3)
    yield layer("ConvTranspose2d", nn.ConvTranspose2d(2, 3, (3, 2), (2, 1), (1, 0), (1, 0)), 1, 2, 2, 3)
    yield layer("ConvTranspose3d", nn.ConvTranspose3d(2, 1, (2, 1, 2), 2, bias=False), 1, 2, 2, 2, 2)
    yield layer("BatchNorm1d", nn.BatchNorm1d(3), 5, 3)
    yield layer("BatchNorm1d/cumulative", nn.BatchNorm1d(2, momentum=None, affine=False), 2, 2, 3)
    yield layer("BatchNorm2d", nn.BatchNorm2d(2, eps=0.1, momentum=0.3), 2, 2, 2, 3)
    yield layer("BatchNorm3d", nn.BatchNorm3d(2, track_running_stats=False), 2, 2, 2, 1, 2)
    yield layer("InstanceNorm1d", nn.InstanceNorm1d(2), 2, 5)
    yield layer("InstanceNorm2d", nn.InstanceNorm2d(2, affine=True, track_running_stats=True), 3, 2, 2, 2)
    yield layer("InstanceNorm3d", nn.InstanceNorm3d(2, eps=0.1, affine=True), 2, 2, 2, 1, 2)
    yield layer("GroupNorm", nn.GroupNorm(2, 4, eps=0.1), 2, 4, 3)
    yield layer("GroupNorm/plain", nn.GroupNorm(1, 2, affine=False), 2, 2, 3)
    yield layer("LayerNorm", nn.LayerNorm(4), 2, 4)
    yield layer("LayerNorm/no_bias", nn.LayerNorm((2, 3), bias=False), 2, 2, 3)
    yield layer("LayerNorm/plain", nn.LayerNorm(4, elementwise_affine=False), 2, 4)
    yield layer("RMSNorm", nn.RMSNorm((2, 3)), 2, 2, 3)
    yield layer("RMSNorm/plain", nn.RMSNorm(4, eps=0.1, elementwise_affine=False), 2, 4)
    for name in ("Identity", "ReLU", "LeakyReLU", "ELU", "GELU", "SiLU", "Sigmoid", "LogSigmoid", "Softplus", "Tanh"):
        yield layer(name, getattr(nn, name)(), 8)
    yield layer("GELUTanh", nn.GELU("tanh"), 8)
    yield layer("Softmax", nn.Softmax(0), 3, 2)
    yield layer("LogSoftmax", nn.LogSoftmax(-1), 2, 3)
    yield layer("Flatten", nn.Flatten(0, 1), 2, 2, 2)
    for rank, shape in enumerate([(5,), (3, 4), (3, 2, 3)], 1):
        for kind in ("Max", "Avg"):
            for name in (f"{kind}Pool{rank}d", f"Adaptive{kind}Pool{rank}d"):
                options = {} if name.startswith("Adaptive") else {"padding": 1}
                yield layer(name, getattr(nn, name)(2, **options), 1, 1, *shape)


def hidden(*shape: int) -> Tensor:
    """A random mask under which each query sees its first key."""
    return (torch.rand(shape) < 0.4) & (torch.arange(shape[-1]) > 0)


def future(size: int) -> Tensor:
    return torch.ones(size, size, dtype=torch.bool).triu(1)


def attention() -> Iterator[Case]:
    def attend(module: nn.Module, *inputs: Tensor, **options: Any) -> Tensor:
        return module(*inputs, **options)[0]

    def with_weights(module: nn.Module, x: Tensor, memory: Tensor, padding: Tensor) -> Tensor:
        results = module(x, memory, memory, padding, attn_mask=future(3), average_attn_weights=False)
        return torch.cat([result.flatten() for result in results])

    heads = partial(nn.MultiheadAttention, 4, 2)
    yield Case("self", heads(), [randn(3, 2, 4)], [], lambda m, x: attend(m, x, x, x))
    yield Case(
        "causal",
        heads(bias=False, batch_first=True),
        [randn(2, 3, 4)],
        [tensor([[False, False, True], [False, True, False]])],
        lambda m, x, padding: attend(m, x, x, x, padding, attn_mask=future(3)),
    )
    yield Case(
        "cross",
        heads(),
        [randn(2, 3, 4), randn(4, 3, 4)],
        [hidden(6, 2, 4), hidden(3, 4)],
        lambda m, x, memory, pairs, padding: attend(m, x, memory, memory, padding, attn_mask=pairs),
    )
    yield Case(
        "kdim",
        heads(kdim=3, vdim=5, batch_first=True),
        [randn(2, 2, 4), randn(2, 3, 3), randn(2, 3, 5), randn(2, 3), randn(2, 3)],
        [],
        lambda m, q, k, v, pairs, padding: attend(m, q, k, v, padding, attn_mask=pairs),
    )
    yield Case("unbatched", heads(), [randn(2, 4), randn(3, 4), randn(3, 4)], [tensor([False, True, False])], attend)
    yield Case("weights", heads(), [randn(3, 2, 4), randn(3, 2, 4)], [hidden(2, 3)], with_weights)

    late = {"dim_feedforward": 3, "dropout": 0.0}
    early = late | {"activation": "gelu", "layer_norm_eps": 0.1, "batch_first": True, "norm_first": True, "bias": False}
    yield Case(
        "encoder_layer", nn.TransformerEncoderLayer(4, 2, **late), [randn(3, 2, 4)], [hidden(3, 3), hidden(2, 3)]
    )
    yield Case("encoder_layer/dropout", nn.TransformerEncoderLayer(4, 2, 3), [randn(3, 2, 4)], modes=["eval"])
    yield Case(
        "encoder",
        nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, **early), 2, nn.LayerNorm(4), False),
        [randn(2, 3, 4)],
        call=lambda m, x: m(x, future(3)),
    )
    yield Case(
        "decoder_layer",
        nn.TransformerDecoderLayer(4, 2, **late),
        [randn(3, 2, 4), randn(4, 2, 4)],
        [hidden(3, 3), hidden(3, 4), hidden(2, 3), hidden(2, 4)],
    )
    yield Case(
        "decoder",
        nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, **early), 2),
        [randn(2, 3, 4), randn(2, 2, 4)],
        call=lambda m, x, memory: m(x, memory, future(3)),
    )


def loss(name: str, function: Callable[..., Tensor], inputs: list[Tensor], *constants: Tensor, **fixed: Any) -> Case:
    """The output is the losses, then their mean and their sum."""

    def call(_: nn.Module, *arguments: Tensor) -> Tensor:
        return torch.cat([function(*arguments, reduction=r, **fixed).flatten() for r in ("none", "mean", "sum")])

    return Case(name, nn.Identity(), inputs, constants, call)


def losses() -> Iterator[Case]:
    def weighted_logits(x: Tensor, y: Tensor, weight: Tensor, pos_weight: Tensor, reduction: str) -> Tensor:
        return F.binary_cross_entropy_with_logits(x, y, weight, reduction=reduction, pos_weight=pos_weight)

    # PyTorch's gradient for the log-probabilities is right only once it has passed through log_softmax.
    def ctc(logits: Tensor, *arguments: Tensor, **options: Any) -> Tensor:
        return F.ctc_loss(logits.log_softmax(-1), *arguments, **options)

    weight, labels = tensor([0.5, 2.0, 0.0, 1.25]), tensor([[1, 3, 2], [0, 3, 1]])
    entropy = F.cross_entropy
    yield loss("cross_entropy/ignored", entropy, [randn(4, 3)], tensor([2, -100, 0, -100]))
    yield loss("cross_entropy/weighted", entropy, [randn(2, 4, 3)], labels, weight)
    yield loss("cross_entropy/smoothed", entropy, [randn(4)], tensor(1), label_smoothing=0.2)
    yield loss("cross_entropy/all", entropy, [randn(2, 4, 3)], labels, weight, ignore_index=3, label_smoothing=0.2)
    yield loss(
        "cross_entropy/shares", entropy, [randn(2, 4, 3), randn(2, 4, 3).softmax(1)], weight, label_smoothing=0.2
    )
    yield loss("nll_loss", F.nll_loss, [randn(2, 4, 3)], labels, weight, ignore_index=0)

    def pair() -> list[Tensor]:
        return [tensor([0.0, 0.25, -0.5, 1.5, -3.0, 0.5]), tensor([0.0, 0.5, 0.25, -0.25, 1.0, 0.0])]

    yield loss("l1_loss", F.l1_loss, pair())
    yield loss("smooth_l1_loss", F.smooth_l1_loss, pair(), beta=0.5)
    yield loss("smooth_l1_loss/0", F.smooth_l1_loss, pair(), beta=0.0)
    yield loss("huber_loss", F.huber_loss, pair(), delta=2.0)
    yield loss("bce", F.binary_cross_entropy, [torch.rand(2, 4), torch.rand(2, 4)], weight)
    yield loss("bce/extreme", F.binary_cross_entropy, [tensor([0, 0, 1, 1, 1e-30])], tensor([0.0, 1, 0, 1, 1]))
    yield loss("logits", weighted_logits, [randn(2, 4), torch.rand(2, 4)], torch.rand(2, 1), weight)
    extreme = tensor([-200.0, -200, 0, 200, 200])
    yield loss("logits/extreme", F.binary_cross_entropy_with_logits, [extreme, tensor([0.0, 1, 1, 0, 1])])
    yield loss("kl_div", F.kl_div, [randn(2, 2)], tensor([[0.0, 1.0], [0.25, 0.75]]))
    yield loss("kl_div/log", F.kl_div, [randn(2, 3), randn(2, 3)], log_target=True)
    yield Case("kl_div/batchmean", nn.KLDivLoss(reduction="batchmean"), [randn(2, 3), torch.rand(2, 3)])

    # Repeats, a short input, an empty target, one alignment only, and none.
    targets = tensor([[1, 1, 2], [3, 2, 3], [1, 1, 1], [2, 2, 2], [3, 3, 1]])
    lengths = tensor([7, 4, 3, 5, 3]), tensor([3, 2, 0, 3, 3])
    yield loss("ctc", ctc, [randn(7, 5, 4)], targets, *lengths, zero_infinity=True)
    yield loss("ctc/unbatched", ctc, [randn(5, 3)], tensor([0, 1, 0]), tensor(5), tensor(3), blank=2)


def randomise(module: nn.Module) -> None:
    for name, value in module.state_dict().items():
        if value.is_floating_point():
            value.uniform_(0.5 if name == "running_var" else -1, 1)
        else:
            value.fill_(3)


def records(case: Case) -> Iterator[tuple[str, Tensor]]:
    randomise(case.module)
    yield from ((f"state/{key}", value.clone()) for key, value in case.module.state_dict().items())
    yield from ((f"input/{i}", value.clone()) for i, value in enumerate(case.inputs))
    yield from ((f"constant/{i}", value.clone()) for i, value in enumerate(case.constants))
    module = case.module.double()
    inputs = [value.double().requires_grad_() for value in case.inputs]
    constants = [value.double() if value.is_floating_point() else value for value in case.constants]
    previous = None
    for mode in case.modes:
        output = case.call(module.train(mode == "train"), *inputs, *constants)
        seed = torch.arange(output.numel(), dtype=torch.float64).cos().view(output.shape)
        gradients = torch.autograd.grad(output, [*inputs, *module.parameters()], seed)
        rest = torch.cat([value.flatten().float() for value in (*gradients, *module.buffers())])
        if previous is None or not torch.equal(previous, rest):
            yield f"{mode}/output", output.detach().float()
            yield f"{mode}/rest", rest
        previous = rest


def main() -> None:
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "reduction: 'mean' divides")
    FOLDER.mkdir(exist_ok=True)
    for family in (layers, attention, losses):
        torch.manual_seed(0)
        tensors = {f"{case.name}/{key}": value.contiguous() for case in family() for key, value in records(case)}
        save_file(tensors, FOLDER / f"{family.__name__}.safetensors")


if __name__ == "__main__":
    main()
