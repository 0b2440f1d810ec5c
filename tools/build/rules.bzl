"""C++ rules with Reel's warnings and include paths."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

_WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Wshadow=local",
    "-Werror",
    # Options are aggregates whose fields are meant to be left out.
    "-Wno-missing-field-initializers",
]

_LIBRARY_COPTS = [
    "-fno-semantic-interposition",
    "-fvisibility-inlines-hidden",
]

def _optimized(level):
    return select({
        Label("//tools/build:sanitized"): ["-Og"],
        "//conditions:default": [level],
    })

def reel_library(name, copts = [], optimize = "-O2", strip_include_prefix = "/", **kwargs):
    """A part of the library. Its headers are included as reel/<path in the repository>."""
    cc_library(
        name = name,
        copts = _WARNINGS + _LIBRARY_COPTS + _optimized(optimize) + copts,
        include_prefix = "reel",
        linkstatic = True,
        strip_include_prefix = strip_include_prefix,
        **kwargs
    )

def reel_program_library(name, **kwargs):
    """Code that examples and benchmarks share. Its headers are included by their path in the repository."""
    cc_library(name = name, linkstatic = True, copts = _WARNINGS + _optimized("-O2"), **kwargs)

def reel_binary(name, **kwargs):
    """An example or a benchmark. It has line tables, for the NaN guard."""
    cc_binary(name = name, copts = _WARNINGS + _optimized("-O2") + ["-g1"], **kwargs)

# Tests are not optimised, which more than halves their build time.
_TEST_COPTS = _WARNINGS + ["-O0", "-U_FORTIFY_SOURCE"]

def reel_test_library(name, deps = [], **kwargs):
    """Code that tests share."""
    cc_library(name = name, linkstatic = True, testonly = True, copts = _TEST_COPTS, deps = deps + [Label("@libs//:catch2")], **kwargs)

def reel_test(name, deps = [], size = "medium", **kwargs):
    """A Catch2 test program. //tests/gpu may run it on a GPU too."""
    cc_test(name = name, size = size, copts = _TEST_COPTS, deps = deps + [Label("//tests/support:main")], visibility = [Label("//tests/gpu:__pkg__")], **kwargs)

def reel_test_program(name, deps = [], **kwargs):
    """A Catch2 program that runs only when another rule starts it."""
    cc_binary(name = name, testonly = True, copts = _TEST_COPTS, deps = deps + [Label("//tests/support:main")], **kwargs)
