"""Times single f32 ops on matrices of 10^2 to 10^7 elements beside LibTorch, and prints the ratios."""

import argparse
import json
import math
import os
import statistics
import sys
from collections import defaultdict

from programs import Command, ComparisonError, built, libtorch_peer, output_of
from report import table

SIZES = [10**power for power in range(2, 8)]

# For the ops that are bound by memory: the bytes that they read and write for each element. A copy has 8.
BYTES = {"add": 12, "gather": 16, "scatter-add": 20}
BYTES |= dict.fromkeys(["relu", "add-row", "add-column", "transpose", "take-rows"], 8)
BYTES |= dict.fromkeys(["sum", "sum-axis-0", "sum-axis-1", "max-axis-0", "max-axis-1"], 4)

LEGEND = """\
A ratio is Reel's time over LibTorch's: the median of the rounds. The last column is Reel's bytes a second at the
largest size, as a share of those of a plain copy."""

# By op and size.
Figures = dict[tuple[str, int], dict[str, float]]


def sweep(program: Command, ops: list[str], threads: int) -> Figures:
    lines = output_of(["env", f"OMP_NUM_THREADS={threads}", *program, *ops]).splitlines()
    return {(line["op"], line["size"]): line for line in map(json.loads, lines)}


def compare(ops: list[str], threads: int, rounds: int) -> str:
    programs = {"reel": [built("//benchmarks:single-ops")], "peer": libtorch_peer("libtorch_ops")}
    ratios, shares = defaultdict(list), defaultdict(list)
    for number in range(rounds):
        turns = sorted(programs, reverse=number % 2 == 1)
        figures = {side: sweep(programs[side], [*ops, "copy"] if ops else [], threads) for side in turns}
        for (op, size), ours in figures["reel"].items():
            theirs = figures["peer"][op, size]
            if not math.isclose(ours["checksum"], theirs["checksum"], rel_tol=1e-4):
                raise ComparisonError(f"{op} of {size} elements is not the same work: {ours} and {theirs}")
            ratios[op, size].append(ours["ms"] / theirs["ms"])
            if op in BYTES and size == SIZES[-1]:
                shares[op].append(BYTES[op] / 8 * figures["peer"]["copy", size]["ms"] / ours["ms"])
    if unknown := [op for op in ops if (op, SIZES[0]) not in ratios]:
        raise ComparisonError(f"there is no op called '{unknown[0]}'")
    rows = [
        [
            op,
            *(f"{statistics.median(ratios[op, size]):.2f}" for size in SIZES),
            f"{statistics.median(shares[op]):.0%}" if op in shares else "",
        ]
        for op in dict.fromkeys(op for op, _ in ratios)
    ]
    headings = ["op", *(f"10^{len(str(size)) - 1}" for size in SIZES), "bandwidth"]
    return f"{table(headings, rows)}\n\n{LEGEND}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/compare-ops", description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP", help="such as add or sum-axis-0 (default: all)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: every core")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    try:
        print(compare(arguments.ops, arguments.threads, arguments.rounds))
    except ComparisonError as error:
        sys.exit(f"benchmarks/compare-ops: {error}")


if __name__ == "__main__":
    main()
