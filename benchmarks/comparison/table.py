"""Times the rows of the op table at one realistic size beside eager PyTorch, and prints the ratios, worst first."""

import argparse
import contextlib
import fnmatch
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import table_twins
import torch
from programs import ComparisonError, built
from protocol import keep_freed_memory
from report import table, with_unit
from row import DTYPE_NAMES, Row
from safetensors.torch import save_file
from table_sizes import Shapes, draw, realistic_shapes
from torch import Tensor

TARGET = 1.2
TURN_MS = 3
SAMPLE_SIZE = 512
HEAP_BYTES = 2**29
# Long enough for the other side's idle threads to stop spinning.
PAUSE_SECONDS = 0.005

FLOATS = {"f32": torch.float32, "f64": torch.float64, "bf16": torch.bfloat16, "f16": torch.float16}
# For the norm of the difference between the sides' results, over the norm of PyTorch's.
TOLERANCES = {torch.float64: 1e-7, torch.float32: 2e-3, torch.float16: 2e-2, torch.bfloat16: 5e-2}

LEGEND = f"""\
A ratio is Reel's time over PyTorch's: the median of the rounds. * marks a ratio over {TARGET}, and ? marks results that
differ. "grad" is the op with the gradients of all its inputs."""


class ReelError(Exception):
    """Reel refused a row."""


class Reel:
    """The other end of the exchange that table_rows/main.cc describes."""

    def __init__(self, process: subprocess.Popen[str], file: Path) -> None:
        self._process = process
        self._file = file
        self._row = ""

    def ask(self, ask: str, **request: object) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{json.dumps({'ask': ask, **request})}\n".encode())
        line = self._process.stdout.readline()
        if not line:
            raise ComparisonError(f"Reel's side ended with status {self._process.wait()} on the row {self._row}")
        reply = json.loads(line)
        if "error" in reply:
            raise ReelError(reply["error"])
        return reply["answer"]

    def load(self, row: str, tensors: dict[str, Tensor]) -> None:
        self._row = row
        save_file(tensors, self._file)
        self.ask("load", row=row, file=str(self._file))


@dataclass
class Timing:
    row: str
    column: str
    agrees: bool
    reel_ms: list[float] = field(default_factory=list)
    peer_ms: list[float] = field(default_factory=list)
    profile: str = ""

    def ratio(self) -> float:
        return statistics.median(ours / theirs for ours, theirs in zip(self.reel_ms, self.peer_ms, strict=True))

    def cell(self, with_times: bool) -> str:
        ratio = f"{self.ratio():.2f}{'*' if self.ratio() > TARGET else ''}{'' if self.agrees else '?'}"
        times = " / ".join(with_unit(statistics.median(side)) for side in (self.reel_ms, self.peer_ms))
        return f"{ratio} ({times})" if with_times else ratio


def fastest_ms(call: Callable[[], object]) -> float:
    times: list[float] = []
    spent = 0.0
    while spent < TURN_MS:
        start = time.perf_counter()
        call()
        times.append((time.perf_counter() - start) * 1e3)
        spent += times[-1]
    return min(times)


def difference(ours: list[list[float | None]], theirs: Sequence[Tensor]) -> float:
    """The largest relative difference of any result. JSON has null for a number that is not finite."""
    largest = 0.0
    for values, result in zip(ours, theirs, strict=True):
        expected = result.detach().flatten()[:: result.numel() // SAMPLE_SIZE | 1].double()
        actual = torch.tensor([math.nan if value is None else value for value in values], dtype=torch.float64)
        finite = expected.isfinite()
        if not torch.equal(finite, actual.isfinite()):
            return math.inf
        error, scale = (actual - expected)[finite].norm().item(), expected[finite].norm().item()
        largest = max(largest, error / scale if scale else error)
    return largest


@dataclass
class Sweep:
    reel: Reel
    options: argparse.Namespace
    timings: list[Timing] = field(default_factory=list)
    # The rows to which each note applies.
    notes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def time_pass(self, row: Row, dtype: torch.dtype, backward: bool, call: Callable[[], Sequence[Tensor]]) -> None:
        column = f"{DTYPE_NAMES[dtype] if dtype.is_floating_point else 'int'}{' grad' if backward else ''}"
        try:
            expected = call()
            actual = self.reel.ask("results", backward=backward, count=SAMPLE_SIZE)
        except RuntimeError:
            self.notes[f"PyTorch cannot run these in {column}"].append(row.name)
            return
        except ReelError as error:
            self.notes[f"Reel cannot run these in {column} ({error})"].append(row.name)
            return
        found = 0 if table_twins.results_may_differ(row, backward, dtype) else difference(actual, expected)
        del expected
        timing = Timing(row.name, column, found <= TOLERANCES.get(dtype, 0))
        if not timing.agrees:
            self.notes[f"The results differ in {column}"].append(f"{row.name} (by {found:.1g})")
        turns: list[Callable[[], None]] = [
            lambda: timing.reel_ms.append(self.reel.ask("time", backward=backward, ms=TURN_MS)),
            lambda: timing.peer_ms.append(fastest_ms(call)),
        ]
        for number in range(self.options.rounds):
            for turn in reversed(turns) if number % 2 else turns:
                if self.options.threads > 1:
                    time.sleep(PAUSE_SECONDS)
                turn()
        if self.options.profile:
            timing.profile = self.reel.ask("profile", backward=backward)
        self.timings.append(timing)

    def time_row(self, row: Row, shapes: Shapes, dtype: torch.dtype) -> None:
        inputs = draw(row, shapes, dtype)
        watched = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
        sources = [x for x in watched if x.requires_grad]
        try:
            output = row.function(*watched)
        except RuntimeError:
            self.notes[f"PyTorch cannot run these in {DTYPE_NAMES[dtype]}"].append(row.name)
            return
        tensors = {str(position): x for position, x in enumerate(inputs)}
        if output.requires_grad:
            tensors["seed"] = torch.empty(output.shape).uniform_(-1, 1).to(output.dtype)
        del output
        self.reel.load(row.name, tensors)

        def gradients() -> Sequence[Tensor]:
            return tuple(torch.autograd.grad(row.function(*watched), sources, tensors["seed"], materialize_grads=True))

        self.time_pass(row, dtype, False, lambda: [row.function(*inputs)])
        if "seed" in tensors:
            self.time_pass(row, dtype, True, gradients)


def dtypes_of(row: Row, names: list[str]) -> list[torch.dtype]:
    if row.dtypes[0].is_floating_point:
        return [FLOATS[name] for name in names if name in FLOATS]
    return [row.dtypes[0]] if "int" in names else []


def chosen_rows(patterns: list[str]) -> list[Row]:
    def matches(row: Row, pattern: str) -> bool:
        return fnmatch.fnmatchcase(row.name, pattern)

    rows = table_twins.rows()
    for pattern in patterns:
        if not any(matches(row, pattern) for row in rows):
            raise ComparisonError(f"no row of tests/ops/table/rows/ matches '{pattern}'")
    return [row for row in rows if not patterns or any(matches(row, pattern) for pattern in patterns)]


def report(sweep: Sweep, shapes: dict[str, Shapes]) -> str:
    by_row: dict[str, dict[str, Timing]] = defaultdict(dict)
    for timing in sweep.timings:
        by_row[timing.row][timing.column] = timing
    present = {timing.column for timing in sweep.timings}
    columns = [column for name in sweep.options.dtype for column in (name, f"{name} grad") if column in present]
    lines = [
        [
            name,
            *(timings[column].cell(sweep.options.times) if column in timings else "" for column in columns),
            " ".join("x".join(map(str, shape)) or "()" for shape in shapes[name]),
        ]
        for name, timings in sorted(by_row.items(), key=lambda item: -max(map(Timing.ratio, item[1].values())))
    ]
    slow = sum(timing.ratio() > TARGET for timing in sweep.timings)
    paragraphs = [
        *(f"{timing.row}, {timing.column}, ten calls:\n{timing.profile}" for timing in sweep.timings if timing.profile),
        table(["row", *columns, "inputs"], lines),
        f"{LEGEND}\n{slow} of {len(sweep.timings)} ratios are over {TARGET}.",
        "\n".join(f"- {note}: {', '.join(rows)}" for note, rows in sorted(sweep.notes.items())),
    ]
    return "\n\n".join(filter(None, paragraphs))


def compare(options: argparse.Namespace) -> str:
    rows = chosen_rows(options.rows)
    program = built("//benchmarks:table-rows")
    keep_freed_memory()
    # Aligned blocks fragment malloc's heap, which would then grow, with page faults, during a row's few calls.
    torch.ones(HEAP_BYTES, dtype=torch.uint8)
    shapes = realistic_shapes(rows)
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    pipe, variables = subprocess.PIPE, os.environ | {"OMP_NUM_THREADS": str(options.threads)}
    with (
        tempfile.TemporaryDirectory(prefix="reel-table-") as scratch,
        subprocess.Popen([program], env=variables, stdin=pipe, stdout=pipe, text=True) as process,
    ):
        sweep = Sweep(Reel(process, Path(scratch) / "inputs.safetensors"), options)
        for number, row in enumerate(rows, 1):
            for dtype in dtypes_of(row, options.dtype):
                sweep.time_row(row, shapes[row.name], dtype)
            if number % 50 == 0:
                print(f"{number} of {len(rows)} rows", file=sys.stderr)
    return report(sweep, shapes)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/compare-table", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="a name, or a pattern such as 'conv2d*' (default: all)")
    parser.add_argument(
        "--dtype",
        action="append",
        choices=[*FLOATS, "int"],
        help="may be repeated; int selects the rows that take no floats (default: all but f16)",
    )
    parser.add_argument("--threads", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--times", action="store_true", help="print Reel's time and PyTorch's beside each ratio")
    parser.add_argument("--profile", action="store_true", help="print Reel's profile of each call")
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    options.dtype = list(dict.fromkeys(options.dtype or ["f32", "f64", "bf16", "int"]))
    warnings.simplefilter("ignore", UserWarning)
    try:
        print(compare(options))
    except (ComparisonError, ReelError) as error:
        sys.exit(f"benchmarks/compare-table: {error}")


if __name__ == "__main__":
    main()
