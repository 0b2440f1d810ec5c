"""The files of the checkout: what each one is, and which others it includes. Paths are relative to its root."""

import functools
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# `#include "reel/PATH"` names PATH in one of these folders.
LIBRARY_ROOTS = (Path(), Path("api"))

_INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
_SHELL = re.compile(rb"#!.*\b(ba)?sh\b")


@functools.cache
def environment(name: str) -> Path:
    """The folder of a pinned environment. Its name holds a hash of the pins."""
    found = subprocess.run([ROOT / "tools/environment", name], check=True, stdout=subprocess.PIPE, text=True)
    return Path(found.stdout.rstrip("\n"))


@functools.cache
def cuda_folders() -> list[str]:
    """The root of the CUDA toolkit and its folders of headers, or nothing."""
    return subprocess.run(
        [ROOT / "tools/find-cuda"], check=False, stdout=subprocess.PIPE, text=True
    ).stdout.splitlines()


@functools.cache
def all_files() -> list[Path]:
    """Every file that git tracks, or would offer to track."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.split(b"\0")
    return sorted({path for name in names if (ROOT / (path := Path(os.fsdecode(name)))).is_file()})


def is_cpp(path: Path) -> bool:
    return path.suffix in (".cc", ".h", ".cuh")


def is_python(path: Path) -> bool:
    return path.suffix == ".py"


def is_starlark(path: Path) -> bool:
    return path.suffix in (".bazel", ".bzl") or path.name == "WORKSPACE"


def is_shell(path: Path) -> bool:
    with (ROOT / path).open("rb") as file:
        return path.suffix == ".sh" or _SHELL.match(file.readline(200)) is not None


@functools.cache
def _direct_includes(path: Path) -> list[Path]:
    candidates = []
    for name in map(os.fsdecode, _INCLUDE.findall((ROOT / path).read_bytes())):
        if name.startswith("reel/"):
            candidates += [root / name.removeprefix("reel/") for root in LIBRARY_ROOTS]
        else:
            candidates += [Path(name), Path(os.path.normpath(path.parent / name))]
    return [candidate for candidate in candidates if (ROOT / candidate).is_file()]


@functools.cache
def with_includes(path: Path) -> frozenset[Path]:
    """A C++ file, and all that it includes from the checkout, on either side of any #if."""
    found = set()
    pending = [path]
    while pending:
        if (file := pending.pop()) not in found:
            found.add(file)
            pending += _direct_includes(file)
    return frozenset(found)
