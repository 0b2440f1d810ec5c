"""Builds and runs the programs that are compared."""

import functools
import hashlib
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Whether this is the archive of tools/pack-gpu-tests, which has no toolchain.
IS_PACKED = not (ROOT / "tools/bazel").exists()

Command = Sequence[str | Path]


class ComparisonError(Exception):
    """The comparison cannot go on. The message is for the user."""


def output_of(command: Command) -> str:
    """Runs a command in the checkout. Its errors go to the terminal."""
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        raise ComparisonError(f"this command ended with status {result.returncode}: {shlex.join(map(str, command))}")
    return result.stdout.rstrip("\n")


@functools.cache
def environment(name: str) -> Path:
    return Path(output_of([ROOT / "tools/environment", name]))


def compiler() -> Path:
    return environment("toolchain") / "bin/x86_64-conda-linux-gnu-g++"


@functools.cache
def built(target: str) -> Path:
    """The program of a Bazel label such as //examples:newton."""
    output_of([ROOT / "tools/bazel", "build", "--ui_event_filters=-info", "--show_result=0", target])
    # bazel-bin follows whichever configuration was built last, so it is resolved at once.
    return (ROOT / "bazel-bin" / target.removeprefix("//").replace(":", "/")).resolve()


def reel_bench() -> Command:
    return [ROOT / "bin/reel-bench" if IS_PACKED else built("//benchmarks:reel-bench")]


def python_peer(packages: str, script: str, *options: str) -> Command:
    """`packages` names its environment."""
    return [environment(packages) / "bin/python", "-B", "-E", "-s", ROOT / "benchmarks/peers" / script, *options]


def gpu_peer(script: str, *options: str) -> Command:
    """The pinned environments have builds for the CPU only, so it runs on the Python that runs this program."""
    return [sys.executable, "-B", ROOT / "benchmarks/peers" / script, *options]


@functools.cache
def libtorch_peer(name: str = "libtorch") -> Command:
    """Builds it with Reel's own compiler, once for each version of its sources."""
    pytorch = environment("pytorch")
    sources = [f"benchmarks/peers/{name}.cc", "benchmarks/measure.cc"]
    command = [str(compiler()), "-std=c++20", "-O2", "-DNDEBUG", "-iquote.", f"-isystem{pytorch}/include", *sources]
    command += [f"-L{pytorch}/lib", f"-Wl,-rpath,{pytorch}/lib", "-ltorch_cpu", "-lc10"]

    digest = hashlib.sha256(shlex.join(command).encode())
    for source in [*sources, "benchmarks/measure.h", "benchmarks/single_ops/sweep.h"]:
        digest.update((ROOT / source).read_bytes())
    program = pytorch.parent / "peers" / f"{name}-{digest.hexdigest()[:12]}"
    if not program.exists():
        print("Building the LibTorch peer (once)", file=sys.stderr)
        program.parent.mkdir(exist_ok=True)
        partial = program.with_suffix(f".{os.getpid()}")
        output_of([*command, "-o", partial])
        partial.rename(program)
    return [program]
