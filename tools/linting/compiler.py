"""How clang parses the checkout. It reads the toolchain's headers directly, so it needs no build and no Bazel."""

from pathlib import Path

from checkout import LIBRARY_ROOTS, ROOT, cuda_folders, environment, is_cpp

# Parsing these would take LibTorch's headers, and so the whole pytorch environment.
_PEERS = Path("benchmarks/peers")


def can_parse(file: Path) -> bool:
    """Whether the file is C++ for the host, and all its headers are at hand. The kernels' .cuh files are not."""
    unparsed = [_PEERS] if cuda_folders() else [_PEERS, Path("device/cuda"), Path("tests/gpu")]
    return is_cpp(file) and file.suffix != ".cuh" and not any(folder in file.parents for folder in unparsed)


def compiler_flags() -> list[str]:
    """They name no precompiled header, so this parse notices a missing #include, which the build may not."""
    toolchain = environment("toolchain")
    return [
        "-xc++",
        "-std=c++20",
        "--target=x86_64-conda-linux-gnu",
        f"--gcc-toolchain={toolchain}",
        f"--sysroot={toolchain}/x86_64-conda-linux-gnu/sysroot",
        f"-isystem{toolchain}/include",
        f"-isystem{toolchain}/include/eigen3",
        *(f"-idirafter{folder}" for folder in cuda_folders()[1:]),
        "-iquote.",
        "-fopenmp",
        "-Wall",
        "-Wextra",
        "-Wno-missing-field-initializers",
        "-Wno-pragma-once-outside-header",
        "-DSPDLOG_COMPILED_LIB",
        "-DSPDLOG_FMT_EXTERNAL",
        # Highway's files would include themselves once for each instruction set.
        "-DHWY_COMPILE_ONLY_STATIC",
    ]


def flags_for(file: Path) -> list[str]:
    """Tests leave out the slow part of <chrono>, as they do in tools/build/rules.bzl."""
    return compiler_flags() + (["-D_GLIBCXX_CHRONO_IO_H"] if file.parts[0] == "tests" else [])


def make_include_folders(scratch: Path) -> dict[Path, Path]:
    """For each of the library's roots, makes a folder in which reel/ is a link to that root."""
    folders = {root: scratch / str(number) for number, root in enumerate(LIBRARY_ROOTS)}
    for root, folder in folders.items():
        folder.mkdir()
        (folder / "reel").symlink_to(ROOT / root)
    return folders
