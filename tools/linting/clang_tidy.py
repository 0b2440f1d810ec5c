"""clang-tidy's checks."""

import re
import subprocess
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from checkout import ROOT, all_files, with_includes
from checks import Check
from compiler import can_parse, flags_for, make_include_folders

_FINDING = re.compile(r"^(?=\S.*?:\d+:\d+: (?:fatal error|error|warning): )", re.MULTILINE)
_TALLY = re.compile(r"^(\d+ (warning|error)s? .*generated\.|Error while processing .*)\n", re.MULTILINE)

# Most tests include these two, and parsing them would be nearly half of each test's check.
_TEST_INCLUDES = ("#include <catch2/catch_test_macros.hpp>", '#include "reel/reel.h"')


def _has_test_includes(unit: Path) -> bool:
    """Only such a file may use their precompiled form, which could otherwise hide a missing #include."""
    if unit.parts[0] != "tests":
        return False
    lines = {line for file in with_includes(unit) for line in (ROOT / file).read_text(encoding="utf-8").splitlines()}
    return lines.issuperset(_TEST_INCLUDES)


def _translation_units(files: list[Path]) -> list[Path]:
    """What to parse so that all of `files` is seen. A header is seen through a file that includes it, if any."""
    units = [file for file in files if file.suffix == ".cc"]
    sources = [file for file in all_files() if file.suffix == ".cc" and can_parse(file)]
    for header in files:
        if not any(header in with_includes(unit) for unit in units):
            includers = [file for file in sources if header in with_includes(file)]
            units.append(min(includers, key=lambda file: len(with_includes(file)), default=header))
    return units


class ClangTidy:
    def __init__(self, program: Path, scratch: Path) -> None:
        self._program = program
        self._scratch = scratch
        self._include_folders = make_include_folders(scratch)
        self._include_flags = [f"-I{folder}" for folder in self._include_folders.values()]

    @cached_property
    def _precompiled_flags(self) -> list[str]:
        """Empty if the headers do not compile. The checks then report why."""
        header = self._scratch / "test_includes.h"
        header.write_text("\n".join(_TEST_INCLUDES) + "\n", encoding="utf-8")
        clang = [str(self._program.with_name("clang")), "--no-default-config", "-fpch-instantiate-templates"]
        flags = [*flags_for(Path("tests")), *self._include_flags]
        command = [*clang, *flags, "-xc++-header", str(header), "-o", f"{header}.pch"]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
        return ["-include-pch", f"{header}.pch"] if result.returncode == 0 else []

    def checks(self, files: list[Path]) -> Iterator[Check]:
        for unit in _translation_units([file for file in files if can_parse(file)]):
            yield Check(
                command=[self._program, "--quiet", "--config-file=.clang-tidy", unit, "--", *flags_for(unit)],
                inputs={Path(".clang-tidy"), *with_includes(unit)},
                scratch_arguments=self._include_flags + (self._precompiled_flags if _has_test_includes(unit) else []),
            )

    def split(self, output: str) -> list[str]:
        """The single findings in a tool's output, with paths that are relative to the root."""
        for root, folder in self._include_folders.items():
            output = output.replace(f"{folder}/reel/", f"{ROOT / root}/")
        output = re.sub(r"^\./", "", output.replace(f"{ROOT}/", ""), flags=re.MULTILINE)
        return [finding for finding in _FINDING.split(_TALLY.sub("", output)) if finding]
