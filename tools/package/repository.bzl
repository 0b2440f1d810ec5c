"""Reel as a dependency of another Bazel workspace. docs/embedding.md has the lines that it takes."""

_BUILD = """
cc_library(
    name = "reel",
    hdrs = glob(["include/**"]),
    additional_linker_inputs = glob(["lib/libreel.so", "lib/reel/*"]),
    includes = ["include"],
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

def _reel_package(ctx):
    tools = ctx.path(Label("//tools/package:repository.bzl")).dirname.dirname
    ctx.report_progress("Building Reel with its own toolchain, which takes some minutes the first time")
    result = ctx.execute([tools.get_child("install"), ctx.path(".")], timeout = 4 * 3600)

    # The disk cache keeps what the next build can use.
    ctx.execute([tools.get_child("bazel"), "clean", "--expunge"])
    ctx.watch_tree(tools.dirname)  # So that another commit is built anew.
    if result.return_code != 0:
        fail("Reel could not be built:\n" + result.stderr)

    # The library finds those that it needs beside itself, so it is used where it lies, and not through a link.
    folder = "'{}'".format(str(ctx.path("lib")).replace("'", "'\\''").replace("$", "$$"))
    ctx.file("BUILD.bazel", _BUILD.format(linkopts = ["-L" + folder, "-lreel", "-Wl,-rpath," + folder]))

reel_package = repository_rule(
    doc = "Builds the checkout that this file is in as tools/install does. Its target `reel` suits any C++20 compiler.",
    implementation = _reel_package,
    environ = ["REEL_CUDA"],
)
