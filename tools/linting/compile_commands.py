"""Writes compile_commands.json at the root of the checkout, with the flags that tools/lint parses each file with.

Run it again after adding a file, or after a pinned version has changed.
"""

import argparse
import hashlib
import json
import os
import shutil
from pathlib import Path

from checkout import ROOT, all_files, cuda_folders, environment
from compiler import can_parse, flags_for, make_include_folders

DATABASE = ROOT / "compile_commands.json"


def lasting_include_flags(cache: Path) -> list[str]:
    """The folders hold links back to the checkout. Inside the checkout, they would send every search in circles."""
    folder = cache / "include-folders" / hashlib.sha256(os.fsencode(ROOT)).hexdigest()[:12]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return [f"-I{include}" for include in make_include_folders(folder).values()]


def host_flags(file: Path) -> list[str]:
    """Parsed as a source file, a header would get warnings about its unused constants."""
    return flags_for(file) + (["-xc++-header"] if file.suffix != ".cc" else [])


def kernel_flags(file: Path) -> list[str]:
    """The emulator's .cuh file is plain C++. For the others, clang needs a CUDA toolkit that has its compiler."""
    if file.parts[0] == "tests":
        return host_flags(file)
    return [
        *flags_for(file),
        "-xcuda",
        "-std=c++17",
        "-fno-openmp",
        "--cuda-device-only",
        "--cuda-gpu-arch=sm_90",
        "-Wno-unknown-cuda-version",
        *(f"--cuda-path={root}" for root in cuda_folders()[:1]),
    ]


def main() -> None:
    argparse.ArgumentParser(prog="tools/compile-commands", description=__doc__).parse_args()
    linters = environment("lint")
    includes = lasting_include_flags(linters.parent)
    flags = {file: [*host_flags(file), *includes] for file in all_files() if can_parse(file)}
    flags |= {file: kernel_flags(file) for file in all_files() if file.suffix == ".cuh"}
    commands = [
        {"directory": str(ROOT), "file": str(file), "arguments": ["clang++", *flags[file], "-c", str(file)]}
        for file in sorted(flags)
    ]
    DATABASE.write_text("[\n" + ",\n".join(map(json.dumps, commands)) + "\n]\n")
    print(f"Wrote {DATABASE}, for {len(commands)} files. The pinned clangd is {linters}/bin/clangd")


if __name__ == "__main__":
    main()
