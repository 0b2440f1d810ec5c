"""Builds and runs the programs that are compared."""

import functools
import hashlib
import os
import re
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


def cache_folder() -> Path:
    """Where the peers' programs, compiled code and screenings stay from one run to the next."""
    folder = environment("toolchain").parent / "peers"
    folder.mkdir(exist_ok=True)
    return folder


def digest_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]


def processor() -> dict[str, str]:
    """The fields of /proc/cpuinfo."""
    return dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))


def processor_kind() -> str:
    """Equal on two machines only if code that is compiled or tuned for one suits the other."""
    return f"{processor()['model name']} {processor()['flags']}"


def python_peer(packages: str, script: str, *options: str, openblas: bool = False) -> Command:
    """`packages` names its environment. With `openblas`, that library takes the place of the package's own BLAS."""
    prefix = environment(packages)
    preload = ["env", f"LD_PRELOAD={prefix}/lib/libopenblas.so.0"] if openblas else []
    return [*preload, prefix / "bin/python", "-B", "-E", "-s", ROOT / "benchmarks/peers" / script, *options]


def gpu_peer(script: str, *options: str) -> Command:
    """The pinned environments have builds for the CPU only, so it runs on the Python that runs this program."""
    return [sys.executable, "-B", ROOT / "benchmarks/peers" / script, *options]


def _cpp_peer(name: str, sources: list[str], headers: list[str], flags: list[str]) -> Command:
    """Builds it with Reel's own compiler, once for each version of its files, which are named from benchmarks/."""
    paths = [f"benchmarks/{source}" for source in [*sources, "measure.cc"]]
    command = [str(compiler()), "-std=c++20", "-DNDEBUG", "-iquote.", *paths, *flags]
    files = [*sources, *headers, "measure.cc", "measure.h", "peers/exported.h", "peers/protocol.h"]
    texts = [(ROOT / "benchmarks" / file).read_text() for file in files]
    program = cache_folder() / f"{name}-{digest_of(processor_kind(), *command, *texts)}"
    if not program.exists():
        print(f"Building the peer {name} (once)", file=sys.stderr)
        partial = program.with_suffix(f".{os.getpid()}")
        output_of([*command, "-o", partial])
        partial.rename(program)
    return [program]


@functools.cache
def libtorch_peer(name: str = "libtorch") -> Command:
    pytorch = environment("pytorch")
    flags = ["-O2", f"-isystem{pytorch}/include", f"-L{pytorch}/lib", f"-Wl,-rpath,{pytorch}/lib"]
    return _cpp_peer(name, [f"peers/{name}.cc"], ["single_ops/sweep.h"], [*flags, "-ltorch_cpu", "-lc10"])


@functools.cache
def plain_peer() -> Command:
    flags = ["-O3", "-march=native", "-static-libstdc++"]
    return _cpp_peer("plain", ["peers/plain.cc", "peers/plain_loops.cc"], ["peers/plain_loops.h"], flags)


@functools.cache
def llama_cpp_peer() -> Command:
    prefix = environment("llamacpp")
    flags = ["-O2", f"-isystem{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    return _cpp_peer("llama_cpp", ["peers/llama_cpp.cc"], [], [*flags, "-lllama", "-lggml", "-lggml-base"])


def memory_rate_program() -> Command:
    return _cpp_peer("memory_rate", ["peers/memory_rate.cc"], [], ["-O3", "-march=native", "-static-libstdc++"])
