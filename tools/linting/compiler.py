"""How clang parses the checkout. It reads the toolchain's headers directly, so it needs no build and no Bazel."""

from pathlib import Path

from checkout import LIBRARY_ROOTS, ROOT, cuda_folders, environment


def compiler_flags() -> list[str]:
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


def make_include_folders(scratch: Path) -> dict[Path, Path]:
    """For each of the library's roots, a folder in which it is called reel/."""
    folders = {root: scratch / str(number) for number, root in enumerate(LIBRARY_ROOTS)}
    for root, folder in folders.items():
        folder.mkdir()
        (folder / "reel").symlink_to(ROOT / root)
    return folders
