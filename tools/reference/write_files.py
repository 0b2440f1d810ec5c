"""Writes every file of tests/ops/reference/, or those of the families that the arguments name."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import basic_table
import composite_table
import indexing_table
import linalg_table
import philox
import recurrent_table
import special_table
import torch
import unsigned_table
from polygamma import polygamma_table
from promotion import promotion_table
from samples import samples_of

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "ops" / "reference"
TABLES = (basic_table, special_table, indexing_table, linalg_table, composite_table, recurrent_table)
FAMILIES = {family: rows for table in TABLES for family, rows in table.FAMILIES.items()}
UNSIGNED = "unsigned"  # The one family that comes from NumPy.


def samples_in(family: str) -> Iterable[dict[str, Any]]:
    if family == UNSIGNED:
        return unsigned_table.samples()
    return (sample for row in FAMILIES[family] for sample in samples_of(row))


def main() -> None:
    philox.check_known_answer()
    torch.set_num_threads(1)  # The order of summation, and so the last digits, must not depend on the machine's size.
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "promotion.txt").write_text(promotion_table())
    (FOLDER / "polygamma.txt").write_text(polygamma_table())
    for stale in FOLDER.glob("*.jsonl"):
        if stale.stem not in (*FAMILIES, UNSIGNED):
            stale.unlink()
    for family in sys.argv[1:] or (*FAMILIES, UNSIGNED):
        lines = [json.dumps(sample, separators=(",", ":")) + "\n" for sample in samples_in(family)]
        (FOLDER / f"{family}.jsonl").write_text("".join(lines))
        print(f"{family}: {len(lines)} samples")


if __name__ == "__main__":
    main()
