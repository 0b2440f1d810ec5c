"""Reel as a dependency of another Bazel workspace. docs/embedding.md shows the lines to write."""

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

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

    # This frees the inner build's outputs. The disk cache keeps what the next build can use.
    ctx.execute([tools.get_child("bazel"), "clean", "--expunge"])
    ctx.watch_tree(tools.dirname)  # Another commit must be built again.
    if result.return_code != 0:
        fail("Reel could not be built:\n" + result.stderr)

    # libreel.so looks for the libraries that it needs beside itself. So programs link it by its real path, and not
    # through the symbolic link that Bazel would make.
    folder = "'{}'".format(str(ctx.path("lib")).replace("'", "'\\''").replace("$", "$$"))
    ctx.file("BUILD.bazel", _BUILD.format(linkopts = ["-L" + folder, "-lreel", "-Wl,-rpath," + folder]))

reel_package = repository_rule(
    doc = "Runs tools/install on the checkout that holds this file. The target `reel` works with any C++20 compiler.",
    implementation = _reel_package,
    environ = ["REEL_CUDA"],
)
