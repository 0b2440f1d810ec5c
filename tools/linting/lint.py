"""Checks files with clang-format, clang-tidy, buildifier, shellcheck, ruff and mypy. Warnings are errors.

It also checks that docs/reference.md matches the public headers.

A check that has passed is remembered in the user's cache folder, until the file, a header that it includes, the
settings or a pinned version changes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import reference
from checkout import ROOT, all_files, environment, is_cpp, is_python, is_shell, is_starlark
from checks import Cache, Check
from clang_tidy import ClangTidy

PYTHON_SETTINGS = Path("pyproject.toml")


@dataclass(frozen=True)
class Tool:
    """A tool that looks at one file at a time."""

    program: str
    applies_to: Callable[[Path], bool]
    check: str
    fix: str | None = None
    settings: Path | None = None


TOOLS = (
    Tool("clang-format", is_cpp, "--dry-run --Werror", "-i", Path(".clang-format")),
    Tool("buildifier", is_starlark, "--mode=check --lint=warn", "--mode=fix"),
    Tool("shellcheck", is_shell, "--norc --external-sources --format=gcc"),
    Tool("ruff", is_python, "check --no-cache --quiet", "check --no-cache --quiet --fix-only", PYTHON_SETTINGS),
    Tool("ruff", is_python, "format --no-cache --diff", "format --no-cache --quiet", PYTHON_SETTINGS),
)


def reference_command(programs: Path) -> list[str | Path]:
    return [programs / "python", "-B", "-E", "-s", reference.SCRIPT]


def fix(files: list[Path], programs: Path) -> None:
    for tool in TOOLS:
        if tool.fix and (chosen := list(filter(tool.applies_to, files))):
            # A file that cannot be fixed is reported by the checks that follow.
            subprocess.run([programs / tool.program, *tool.fix.split(), *chosen], cwd=ROOT, check=False)
    if not reference.inputs().isdisjoint(files):
        subprocess.run(reference_command(programs), cwd=ROOT, check=False)


def single_file_checks(files: list[Path], programs: Path) -> Iterator[Check]:
    for tool in TOOLS:
        for file in filter(tool.applies_to, files):
            inputs = [file, tool.settings] if tool.settings else [file]
            yield Check([programs / tool.program, *tool.check.split(), file], inputs)


def mypy_checks(files: list[Path], programs: Path) -> Iterator[Check]:
    """One check for each folder, since the scripts in a folder import each other."""
    typed = [file for file in all_files() if is_python(file) and file.parts[0] != "tests"]
    for folder in sorted({file.parent for file in files if file in typed}):
        modules = [file for file in typed if file.parent == folder]
        yield Check([programs / "mypy", f"--cache-dir={os.devnull}", *modules], [PYTHON_SETTINGS, *typed])


def reference_checks(files: list[Path], programs: Path) -> Iterator[Check]:
    if not (inputs := reference.inputs()).isdisjoint(files):
        yield Check([*reference_command(programs), "--check"], inputs)


def lint(files: list[Path], linters: Path, jobs: int) -> bool:
    programs = linters / "bin"
    cache = Cache(linters.parent / "lint-results")
    with tempfile.TemporaryDirectory(prefix="reel-lint-") as scratch:
        tidy = ClangTidy(programs / "clang-tidy", Path(scratch))
        checks = [
            *single_file_checks(files, programs),
            *mypy_checks(files, programs),
            *reference_checks(files, programs),
            *tidy.checks(files),
        ]
        due = [check for check in checks if not cache.has_passed(check)]
        failed = 0
        shown = set()
        with ThreadPoolExecutor(jobs) as pool:
            for output in filter(None, pool.map(cache.run, due)):
                failed += 1
                # A fault in a header is found by every file that includes it.
                for finding in tidy.split(output):
                    if (headline := finding.partition("\n")[0]) not in shown:
                        shown.add(headline)
                        print(finding.rstrip("\n"), flush=True)
    print(f"tools/lint: {len(checks)} checks, of which {len(checks) - len(due)} were cached and {failed} failed")
    return failed == 0


def files_under(name: str) -> list[Path]:
    path = Path(name).resolve()
    if not path.exists() or not path.is_relative_to(ROOT):
        raise argparse.ArgumentTypeError(f"'{name}' is no file or folder of this checkout")
    relative = path.relative_to(ROOT)
    return [relative] if path.is_file() else [file for file in all_files() if file.is_relative_to(relative)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=files_under, metavar="PATH", help="files or folders (default: all)")
    parser.add_argument("--fix", action="store_true", help="first run the formatters, and rewrite docs/reference.md")
    parser.add_argument("--jobs", type=int, default=2, help="how many checks run at once (default: 2)")
    arguments = parser.parse_args()
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1")

    files = sorted({file for found in arguments.paths or [all_files()] for file in found})
    linters = environment("lint")
    if arguments.fix:
        fix(files, linters / "bin")
    return 0 if lint(files, linters, arguments.jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
