"""C++ rules with Reel's warnings, include paths and precompiled headers."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load(":precompiled_headers.bzl", "precompiled_copts", "precompiled_headers")

_WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Wshadow=local",
    "-Werror",
    # Callers name only the fields of an options struct that they want to set.
    "-Wno-missing-field-initializers",
]

_LIBRARY_COPTS = _WARNINGS + [
    "-fno-semantic-interposition",
    # libreel.so exports only what the public headers declare between their visibility pragmas.
    "-fvisibility=hidden",
    "-fvisibility-inlines-hidden",
]

_TEST_COPTS = _WARNINGS + [
    # Tests are not optimised, which more than halves their build time.
    "-O0",
    "-U_FORTIFY_SOURCE",
    # Catch2 includes <chrono>, whose operator<< instantiates all of std::format, at half a second for each file.
    # This include guard leaves that part out. tools/linting/compiler.py defines it too.
    "-D_GLIBCXX_CHRONO_IO_H",
]

# These are precompiled, so the build does not notice when a file forgets to include one. tools/lint notices.
_STANDARD_HEADERS = [
    "algorithm",
    "array",
    "atomic",
    "bit",
    "cmath",
    "concepts",
    "cstddef",
    "cstdint",
    "cstdlib",
    "cstring",
    "deque",
    "exception",
    "functional",
    "initializer_list",
    "iosfwd",
    "limits",
    "map",
    "memory",
    "mutex",
    "numbers",
    "numeric",
    "optional",
    "set",
    "span",
    "stdexcept",
    "string",
    "string_view",
    "tuple",
    "type_traits",
    "unordered_map",
    "unordered_set",
    "utility",
    "variant",
    "vector",
]

# Precompiling the library's headers takes about as long as it saves on this many source files.
_BREAK_EVEN = 10

def _optimized(level):
    return select({
        Label("//tools/build:sanitized"): ["-Og"],
        "//conditions:default": [level],
    })

def library_headers(name, copts = [], optimize = "-O2", **kwargs):
    """The precompiled headers of each reel_library that has these `copts` and `optimize`."""
    precompiled_headers(
        name = name,
        copts = _LIBRARY_COPTS + _optimized(optimize) + copts,
        headers = _STANDARD_HEADERS + ["fmt/base.h"],
        deps = [Label("@libs//:fmt")],
        **kwargs
    )

def test_headers(name, **kwargs):
    """The precompiled headers of the tests."""
    precompiled_headers(
        name = name,
        testonly = True,
        copts = _TEST_COPTS,
        headers = _STANDARD_HEADERS + [
            "catch2/catch_test_macros.hpp",
            "catch2/generators/catch_generators.hpp",
            "fstream",
            "iostream",
            "reel/reel.h",
            "source_location",
            "sstream",
            "thread",
        ],
        deps = [Label("//api:reel"), Label("@libs//:catch2")],
        **kwargs
    )

def reel_library(name, srcs = [], copts = [], optimize = "-O2", implementation_deps = [], strip_include_prefix = "/", **kwargs):
    """A part of the library. Its headers are included as reel/<path in the repository>.

    Args:
      name: the target's name.
      srcs: a plain list of source files.
      copts: more flags. Precompiled headers suit only the flags that made them, so the target cannot use the shared
        ones. It gets its own if it is large enough to gain from them.
      optimize: the optimisation level, except under the sanitizers.
      implementation_deps: as for cc_library.
      strip_include_prefix: the folder that reel/ stands for.
      **kwargs: as for cc_library.
    """
    precompiled = None
    if not copts and optimize == "-O2":
        precompiled = Label("//tools/build:library_headers")
    elif len(srcs) > _BREAK_EVEN:
        precompiled = native.package_relative_label(name + "_precompiled")
        library_headers(precompiled.name, copts, optimize, visibility = ["//visibility:private"])
    cc_library(
        name = name,
        srcs = srcs,
        copts = _LIBRARY_COPTS + _optimized(optimize) + copts + (precompiled_copts(precompiled) if precompiled else []),
        implementation_deps = implementation_deps + ([precompiled] if precompiled else []),
        include_prefix = "reel",
        linkstatic = True,
        strip_include_prefix = strip_include_prefix,
        **kwargs
    )

def reel_program_library(name, **kwargs):
    """Code that examples and benchmarks share. Its headers are included by their path in the repository."""
    cc_library(name = name, linkstatic = True, copts = _WARNINGS + _optimized("-O2"), **kwargs)

def reel_binary(name, **kwargs):
    """An example or a benchmark. It has line tables, so that the NaN guard can name source lines."""
    cc_binary(name = name, copts = _WARNINGS + _optimized("-O2") + ["-g1"], **kwargs)

def _test_target(cc_rule, deps, cxxopts = [], **kwargs):
    """A target with `cxxopts` of its own cannot use the precompiled headers."""
    precompiled = Label("//tools/build:test_headers")
    cc_rule(
        testonly = True,
        copts = _TEST_COPTS + (cxxopts or precompiled_copts(precompiled)),
        deps = deps + ([] if cxxopts else [precompiled]),
        **kwargs
    )

def reel_test_library(name, deps = [], **kwargs):
    """Code that tests share."""
    _test_target(cc_library, name = name, linkstatic = True, deps = deps + [Label("@libs//:catch2")], **kwargs)

def reel_test(name, deps = [], size = "medium", **kwargs):
    """A Catch2 test program. //tests/gpu may run it on a GPU too."""
    _test_target(cc_test, name = name, size = size, deps = deps + [Label("//tests/support:main")], visibility = [Label("//tests/gpu:__pkg__")], **kwargs)

def reel_test_program(name, deps = [], **kwargs):
    """A Catch2 program that runs only when another rule starts it."""
    _test_target(cc_binary, name = name, deps = deps + [Label("//tests/support:main")], **kwargs)
