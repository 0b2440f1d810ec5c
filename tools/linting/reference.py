"""Writes docs/reference.md from the public headers. With --check, it fails instead if the page is stale."""

import argparse
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from checkout import ROOT, all_files, is_python, with_includes
from declarations import Name, public_names

PAGE = Path("docs/reference.md")
SCRIPT = Path(__file__).resolve().relative_to(ROOT)

_UMBRELLAS = (Path("api/reel.h"), Path("api/distributed/distributed.h"))

# It is included only for the sake of an internal type.
_ENGINE_ONLY = Path("core/storage.h")

# The title, the page of the manual, and the headers: a folder, and some of its files or else all that no topic names.
_TOPICS = (
    ("Tensors", "tensors.md", ["core"]),
    ("Ops", "ops.md", ["ops"]),
    ("Functions", "functions.md", ["ops: bitwise real_functions rounding special_functions trigonometry"]),
    ("Indexing", "indexing.md", ["core: index", "ops: cumulative gather indexing sets sorting"]),
    ("Linear algebra", "linalg.md", ["ops: linalg"]),
    ("Random numbers", "random.md", ["ops: random"]),
    ("Gradients", "gradients.md", ["autograd: gradient_tape", "core: tree variable"]),
    ("Transforms", "transforms.md", ["autograd", "graph: checkpoint"]),
    ("Custom gradients and ops", "custom-ops.md", ["autograd: check_gradients custom_gradient custom_op custom_rules"]),
    ("Graph functions", "graphs.md", ["core: mode", "graph"]),
    ("Models and layers", "layers.md", ["api/nn"]),
    ("Attention", "attention.md", ["api/nn: attention key_value_cache transformer", "ops: attention"]),
    ("Quantized weights", "quantization.md", ["api/nn: quantization", "ops: quantization"]),
    ("Losses", "losses.md", ["api/nn: loss"]),
    ("Optimizers", "optimizers.md", ["api/optim"]),
    ("Mixed precision", "mixed-precision.md", ["api/optim: loss_scaler", "core: autocast"]),
    ("Data", "data.md", ["api/data"]),
    ("Monitoring", "monitoring.md", ["api/monitor"]),
    ("Saving and resuming", "checkpoints.md", ["api: state", "api/io: checkpoint"]),
    ("Files", "files.md", ["api/io"]),
    ("Distributions", "distributions.md", ["api/prob"]),
    ("Sampling", "sampling.md", ["api/optim: sgld", "api/prob/mcmc"]),
    ("Debugging", "debugging.md", ["api/debug"]),
    ("Threads and memory", "resources.md", ["core: memory", "device/cpu"]),
    ("GPUs", "gpu.md", ["api: devices", "core: default_device device math_settings"]),
    ("Several processes", "distributed.md", ["api/distributed"]),
    ("Building and installing", "building.md", ["api: version"]),
)

_OPENING = f"""\
# Reference

<!-- `tools/lint --fix` writes this page from the headers. Edit those, or {SCRIPT}. -->

Every public name, as it is spelled inside the namespace `reel`. Follow a header's link for the signatures and their
documentation, and a heading's for the manual. `<reel/reel.h>` includes all the headers but those of `distributed`,
which `<reel/distributed/distributed.h>` includes.

Classes and enums are in bold. A base follows a colon, and the public members are in parentheses, without
constructors, assignment, and those that the base has too.
"""


def inputs() -> set[Path]:
    """The files on which it depends whether the page is stale."""
    scripts = [file for file in all_files() if is_python(file) and file.parent == SCRIPT.parent]
    headers = itertools.chain(*map(with_includes, _UMBRELLAS))
    return {file for file in (PAGE, *scripts, *headers) if (ROOT / file).exists()}


def _title_of(header: Path) -> str:
    titles: dict[Path, str] = {}
    for title, _, groups in _TOPICS:
        for folder, _, stems in (group.partition(":") for group in groups):
            titles |= {Path(folder, f"{stem}.h"): title for stem in stems.split()} or {Path(folder): title}
    return titles.get(header) or titles.get(header.parent) or sys.exit(f"{header} has no topic in {SCRIPT}")


def _purpose(header: Path) -> str:
    """The first sentence of the opening comment."""
    lines = (ROOT / header).read_text(encoding="utf-8").splitlines()
    paragraph = " ".join(line[3:] for line in itertools.takewhile(lambda line: line.startswith("// "), lines))
    return re.split(r"(?<=\.) ", paragraph)[0] or sys.exit(f"{header} has no opening comment")


def _describe(name: Name) -> str:
    text = f"**`{name.spelling}`**" if name.is_type else f"`{name.spelling}`"
    if name.bases:
        text += " : " + ", ".join(f"`{base}`" for base in name.bases)
    if name.members:
        text += f" ({', '.join(map(_describe, name.members))})"
    return text


def _row(header: Path, names: list[Name]) -> str:
    """One line for all that is not a type, and one for each type."""
    others = ", ".join(_describe(name) for name in names if not name.is_type)
    lines = filter(None, [others, *(_describe(name) for name in names if name.is_type)])
    cells = [f"[`{str(header).removeprefix('api/')}`](../{header})", _purpose(header), "<br>".join(lines)]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _lines() -> Iterator[str]:
    names = public_names(_UMBRELLAS)
    titles = {header: _title_of(header) for header in sorted(names) if header != _ENGINE_ONLY}
    yield _OPENING
    for title, page, _ in _TOPICS:
        yield f"## [{title}]({page})\n\n| header in `reel/` | purpose | names |\n| --- | --- | --- |"
        yield from (_row(header, names[header]) for header in titles if titles[header] == title)
        yield ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    page, text = ROOT / PAGE, "\n".join(_lines()).encode()
    if not page.exists() or page.read_bytes() != text:
        if check:
            sys.exit(f"{PAGE} does not match the headers. `tools/lint --fix {PAGE}` rewrites it.")
        page.write_bytes(text)


if __name__ == "__main__":
    main()
