"""Presents the headers of the toolkit that tools/find-cuda finds as @cuda//:headers. Nothing of it is linked."""

_BUILD = """
cc_library(
    name = "headers",
    hdrs = glob(["include/*.h", "include/*.hpp", "include/crt/*", "include/nv/**"], allow_empty = True),
    includes = ["include"],
    visibility = ["//visibility:public"],
)
"""

def _cuda_toolkit(ctx):
    folders = ctx.execute([ctx.path(Label("//:tools/find-cuda"))]).stdout.splitlines()
    if folders:
        headers = {entry.basename: entry for entry in ctx.path(folders[1]).readdir()}
        headers |= {entry.basename: entry for entry in ctx.path(folders[2]).readdir() if entry.basename.startswith("cudnn")}
        for name, entry in headers.items():
            ctx.symlink(entry, "include/" + name)
    ctx.file("BUILD.bazel", _BUILD)
    ctx.file("defs.bzl", "HAS_CUDA = {}\nCUDA_HOME = {}\nHAS_GPU = {}\n".format(
        bool(folders),
        repr(folders[0] if folders else ""),
        ctx.path("/dev/nvidiactl").exists or ctx.path("/dev/dxg").exists,
    ))

cuda_toolkit = repository_rule(
    implementation = _cuda_toolkit,
    environ = ["CUDA_HOME", "CUDA_PATH", "REEL_CUDA"],
    # Bazel then looks for the toolkit again each time it starts.
    local = True,
)
