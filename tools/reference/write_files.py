"""Writes every file of tests/ops/reference/, or those of the families that the arguments name."""

import json
import sys
from pathlib import Path

import basic_table
import composite_table
import indexing_table
import linalg_table
import philox
import recurrent_table
import special_table
import torch
from polygamma import polygamma_table
from promotion import promotion_table
from samples import samples_of

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "ops" / "reference"
TABLES = (basic_table, special_table, indexing_table, linalg_table, composite_table, recurrent_table)
FAMILIES = {family: rows for table in TABLES for family, rows in table.FAMILIES.items()}


def main() -> None:
    philox.check_known_answer()
    torch.set_num_threads(1)  # The order of summation, and so the last digits, must not depend on the machine's size.
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "promotion.txt").write_text(promotion_table())
    (FOLDER / "polygamma.txt").write_text(polygamma_table())
    for stale in FOLDER.glob("*.jsonl"):
        if stale.stem not in FAMILIES:
            stale.unlink()
    for family in sys.argv[1:] or FAMILIES:
        rows = FAMILIES[family]
        lines = [json.dumps(sample, separators=(",", ":")) + "\n" for row in rows for sample in samples_of(row)]
        (FOLDER / f"{family}.jsonl").write_text("".join(lines))
        print(f"{family}: {len(rows)} rows, {len(lines)} samples")


if __name__ == "__main__":
    main()
