"""Writes tests/api/optim/pytorch.txt: what torch.optim does in 20 steps, in f64. Each line is a name and numbers.

$(tools/environment pytorch)/bin/python tools/reference/optimizers.py
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, optim
from torch.optim import lr_scheduler, swa_utils

FILE = Path(__file__).resolve().parents[2] / "tests" / "api" / "optim" / "pytorch.txt"
STEPS = 20

MakeOptimizer = Callable[[list[Tensor]], optim.Optimizer]
MakeSchedule = Callable[[optim.Optimizer], Any]


def wave(rows: int, columns: int, frequency: float) -> Tensor:
    return torch.sin(torch.arange(1, rows * columns + 1) ** 2 * frequency).reshape(rows, columns)


class Problem(torch.nn.Module):  # type: ignore[misc]
    """The twin of tests/api/optim/problem.h."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(wave(5, 4, 0.3) / 2)
        self.bias = torch.nn.Parameter(wave(1, 4, 0.7)[0] / 2)
        self.gain = torch.nn.Parameter(torch.tensor(1.5))

    def forward(self, number: int) -> Tensor:
        batch = wave(6, 9, 0.1 * (number + 1))
        return ((torch.tanh(batch[:, :5] @ self.weight + self.bias) * self.gain - batch[:, 5:]) ** 2).mean()

    def values(self) -> list[float]:
        return [x for parameter in self.parameters() for x in parameter.flatten().tolist()]


def train(
    make: MakeOptimizer,
    before: Callable[[Problem, int], object] = lambda problem, step: None,
    clip: Callable[[Iterator[Tensor]], object] = lambda parameters: None,
    schedule: MakeSchedule = lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda step: 1),
    batches: int = 1,
    average: Callable[[Problem], swa_utils.AveragedModel] | None = None,
) -> list[float]:
    """The loss of each step's last batch; then the parameters, or their averages."""
    problem = Problem()
    optimizer = make(list(problem.parameters()))
    scheduler = schedule(optimizer)
    averaged = average(problem) if average else None
    losses = []
    for step in range(STEPS):
        before(problem, step)
        optimizer.zero_grad()
        for batch in range(batches):
            loss = problem(step * batches + batch)
            (loss / batches).backward()
        losses.append(loss.item())
        clip(problem.parameters())
        optimizer.step()
        scheduler.step()
        if averaged:
            averaged.update_parameters(problem)
    return losses + (averaged.module if averaged else problem).values()


def search(loss_of: Callable[[Problem], Tensor], **options: Any) -> list[float]:
    """L-BFGS: each step's loss, the parameters, and the number of evaluations."""
    problem = Problem()
    optimizer = optim.LBFGS(problem.parameters(), **options)
    evaluations = 0

    def closure() -> Tensor:
        nonlocal evaluations
        evaluations += 1
        optimizer.zero_grad()
        loss = loss_of(problem)
        loss.backward()
        return loss.detach()

    return [optimizer.step(closure).item() for _ in range(STEPS)] + problem.values() + [evaluations]


def ridge(problem: Problem) -> Tensor:
    return problem(0) + 0.05 * sum(((parameter - 0.5) ** 2).sum() for parameter in problem.parameters())


def rosenbrock(problem: Problem) -> Tensor:
    x = problem.bias
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def grouped(kind: Callable[..., optim.Optimizer], first: dict[str, Any], second: dict[str, Any]) -> MakeOptimizer:
    """The weight is one group, and the other two parameters are another."""
    return lambda parameters: kind([{"params": parameters[:1], **first}, {"params": parameters[1:], **second}])


def freeze_for_a_while(problem: Problem, step: int) -> None:
    problem.weight.requires_grad_(step >= 5)
    problem.gain.requires_grad_(not 10 <= step < 15)


def warmed_up(optimizer: optim.Optimizer, then: MakeSchedule, start_factor: float = 1 / 5) -> Any:
    warmup = lr_scheduler.LinearLR(optimizer, start_factor, total_iters=4)
    return lr_scheduler.SequentialLR(optimizer, [warmup, then(optimizer)], [4])


def factors(schedule: MakeSchedule) -> list[float]:
    optimizer = optim.SGD(Problem().parameters(), lr=1)
    scheduler = schedule(optimizer)
    found = []
    for _ in range(STEPS):
        found.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return found


def plateau(**options: Any) -> list[float]:
    """Both groups' rates after each metric."""
    optimizer = grouped(optim.SGD, {"lr": 1}, {"lr": 0.1})(list(Problem().parameters()))
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, **options)
    rates = []
    for metric in (5, 4, 4, 3.9, 4.1, 3, 3.2, 2.95, float("nan"), 3, 5.2, 6, 2, 2, 2, 2, 6.1, 2, 2, 2):
        scheduler.step(metric)
        rates += [group["lr"] for group in optimizer.param_groups]
    return rates


OPTIMIZERS: dict[str, MakeOptimizer] = {
    "SGD": partial(optim.SGD),
    "SGD dampened": partial(optim.SGD, lr=0.1, momentum=0.9, dampening=0.3, weight_decay=0.1),
    "SGD nesterov": partial(optim.SGD, lr=0.1, momentum=0.8, weight_decay=0.01, nesterov=True),
    "SGD groups": grouped(optim.SGD, {"lr": 0.1, "weight_decay": 0.1}, {"lr": 0.02, "momentum": 0.9}),
    "Adam": partial(optim.Adam),
    "Adam decayed": partial(optim.Adam, lr=0.05, betas=(0.5, 0.9), eps=0.01, weight_decay=0.2),
    "Adam amsgrad": partial(optim.Adam, lr=0.05, betas=(0.8, 0.6), weight_decay=0.1, amsgrad=True),
    "AdamW": partial(optim.AdamW),
    "AdamW decayed": partial(optim.AdamW, lr=0.05, betas=(0.0, 0.9), eps=0.01, weight_decay=0.2),
    "AdamW groups": grouped(
        optim.AdamW, {"lr": 0.05, "betas": (0.8, 0.6), "amsgrad": True}, {"lr": 0.01, "weight_decay": 0}
    ),
    "RMSprop": partial(optim.RMSprop),
    "RMSprop centered": partial(
        optim.RMSprop, lr=0.005, alpha=0.9, eps=0.01, weight_decay=0.1, momentum=0.7, centered=True
    ),
    "RMSprop groups": grouped(optim.RMSprop, {"momentum": 0.5}, {"lr": 0.002, "centered": True}),
    "Adagrad": partial(optim.Adagrad),
    "Adagrad decayed": partial(
        optim.Adagrad, lr=0.1, lr_decay=0.2, weight_decay=0.1, initial_accumulator_value=0.3, eps=0.01
    ),
    "Adagrad groups": grouped(optim.Adagrad, {"lr": 0.1}, {"lr_decay": 0.5}),
}

SCHEDULES: dict[str, MakeSchedule] = {
    "cosine": partial(lr_scheduler.CosineAnnealingLR, T_max=19, eta_min=0.1),
    "linear": partial(lr_scheduler.LinearLR, start_factor=1, end_factor=0.2, total_iters=12),
    "exponential": partial(lr_scheduler.ExponentialLR, gamma=0.9),
    "step": partial(lr_scheduler.StepLR, step_size=6, gamma=0.5),
    "multi-step": partial(lr_scheduler.MultiStepLR, milestones=[11, 3, 11]),
    "warm-up": partial(lr_scheduler.LinearLR, start_factor=0.1, total_iters=7),
    "warm cosine": partial(warmed_up, then=partial(lr_scheduler.CosineAnnealingLR, T_max=16)),
    # PyTorch has none. This is the formula of "Attention Is All You Need", with a peak of 1.
    "transformer": partial(lr_scheduler.LambdaLR, lr_lambda=lambda step: min(step / 4, (4 / max(step, 1)) ** 0.5)),
    "one cycle": partial(lr_scheduler.OneCycleLR, max_lr=1, total_steps=STEPS, cycle_momentum=False),
    "one early cycle": partial(
        lr_scheduler.OneCycleLR,
        max_lr=1,
        total_steps=STEPS,
        pct_start=0.13,
        div_factor=4,
        final_div_factor=10,
        cycle_momentum=False,
    ),
}


def cases() -> Iterator[tuple[str, list[float]]]:
    for name, make in OPTIMIZERS.items():
        yield name, train(make)
    for name in ("SGD dampened", "AdamW groups", "RMSprop centered", "Adagrad decayed"):
        yield f"{name} frozen", train(OPTIMIZERS[name], before=freeze_for_a_while)

    sgd = OPTIMIZERS["SGD nesterov"]
    by_norm = partial(torch.nn.utils.clip_grad_norm_, max_norm=0.4)
    ema = partial(swa_utils.AveragedModel, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.8))
    yield "clipped by norm", train(sgd, clip=by_norm)
    yield "clipped by value", train(sgd, clip=partial(torch.nn.utils.clip_grad_value_, clip_value=0.05))
    yield "accumulated", train(sgd, batches=3)
    yield "EMA", train(sgd, average=ema)
    yield "SWA", train(sgd, average=swa_utils.AveragedModel)
    yield "everything", train(OPTIMIZERS["AdamW groups"], freeze_for_a_while, by_norm, SCHEDULES["warm cosine"], 2, ema)

    wolfe = {"line_search_fn": "strong_wolfe"}
    yield "LBFGS", search(ridge)
    yield "LBFGS short", search(ridge, lr=0.3, max_iter=2, max_eval=5, history_size=3)
    yield "LBFGS wolfe", search(ridge, **wolfe)
    yield "LBFGS wolfe timid", search(rosenbrock, lr=0.001, max_iter=1, max_eval=10, history_size=4, **wolfe)
    yield "LBFGS wolfe bold", search(rosenbrock, lr=30, max_iter=1, max_eval=10, **wolfe)
    yield "LBFGS wolfe hurried", search(rosenbrock, lr=3, max_iter=2, **wolfe)

    for name, schedule in SCHEDULES.items():
        yield name, factors(schedule)
    yield "plateau", plateau(factor=0.5, patience=1, threshold=0.03, cooldown=2, min_lr=0.02)
    yield "plateau of a score", plateau(mode="max", patience=2, threshold=0.3, threshold_mode="abs", eps=0.001)


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    FILE.write_text("".join(f"{name}: {' '.join(f'{x:.12g}' for x in numbers)}\n" for name, numbers in cases()))


if __name__ == "__main__":
    main()
