"""Presents the libraries of the pinned conda-forge environment as Bazel targets, such as @libs//:onednn."""

# For each target: its entries under include/, its file under lib/, and its defines and deps. `needs` are the
# libraries that it loads from its own folder, so they must lie beside it.
_LIBRARIES = {
    "catch2": (["catch2"], "libCatch2.so.3.16.0", {}),
    "cli11": (["CLI"], None, {}),
    "cpptrace": (["cpptrace"], "libcpptrace.so.1", {"needs": ["libdwarf.so.2", "libzstd.so.1"]}),
    "crc32c": (["crc32c"], "libcrc32c.so.1", {}),
    "dlpack": (["dlpack"], None, {}),
    "eigen": (["eigen3/Eigen"], None, {}),
    "fmt": (["fmt"], "libfmt.so.12", {}),
    "highway": (["hwy"], "libhwy.so.1", {"defines": ["HWY_SHARED_DEFINE"]}),
    "icu": (["unicode"], None, {}),
    "icu_runtime": (["unicode"], "libicuuc.so.78", {"needs": ["libicudata.so.78"]}),
    "indicators": (["indicators"], None, {}),
    "jpeg": (["turbojpeg.h"], "libturbojpeg.so.0", {}),
    "json": (["nlohmann"], None, {}),
    "miniz": (["miniz"], "libminiz.so.3", {}),
    "mpi": (["mpi.h", "mpi_portable_platform.h"], None, {}),
    "onednn": (["oneapi"], "libdnnl.so.3", {}),
    "pcre2": (["pcre2.h"], "libpcre2-8.so.0", {}),
    "png": (["png.h", "pngconf.h", "pnglibconf.h"], "libpng16.so.16", {}),
    "sleef": ([], "libsleef.so.3", {}),
    "spdlog": (["spdlog"], "libspdlog.so.1.17", {
        "defines": ["SPDLOG_COMPILED_LIB", "SPDLOG_FMT_EXTERNAL", "SPDLOG_SHARED_LIB"],
        "deps": [":fmt"],
    }),
    "xbyak": (["xbyak"], None, {}),
    "zlib": (["zconf.h", "zlib.h"], "libz.so.1", {}),
}

_TARGET = """
cc_library(
    name = "{name}",
    srcs = {srcs},
    hdrs = glob(["{name}/**"], allow_empty = True),
    includes = ["{name}"],
    visibility = ["//visibility:public"],
    defines = {defines},
    deps = {deps},
)
"""

# OpenBLAS is not linked. Reel opens it on first use, and finds it by the rpath.
_OPENBLAS = """
cc_library(
    name = "openblas",
    linkopts = ["'-Wl,-rpath,{folder}'", "-ldl", "-pthread"],
    visibility = ["//visibility:public"],
)
"""

def _toolchain_libraries(ctx):
    prefix, openblas = ctx.os.environ.get("REEL_TOOLCHAIN"), ctx.os.environ.get("REEL_OPENBLAS")
    if not prefix or not openblas:
        fail("REEL_TOOLCHAIN and REEL_OPENBLAS are not both set: run Bazel through tools/bazel")
    targets = [_OPENBLAS.format(folder = openblas)]
    for name, (headers, library, attributes) in _LIBRARIES.items():
        # Each library has an include folder of its own, so a target sees only the headers that it depends on.
        for header in headers:
            ctx.symlink("{}/include/{}".format(prefix, header), "{}/{}".format(name, header.split("/")[-1]))
        srcs = ["lib/" + file for file in [library] + attributes.get("needs", []) if file]
        for src in srcs:
            ctx.symlink("{}/{}".format(prefix, src), src)
        targets.append(_TARGET.format(name = name, srcs = srcs, defines = attributes.get("defines", []), deps = attributes.get("deps", [])))
    ctx.symlink(prefix + "/bin/mpirun", "mpirun")
    ctx.file("BUILD.bazel", "".join(targets) + 'exports_files(["mpirun"])\n')

toolchain_libraries = repository_rule(
    implementation = _toolchain_libraries,
    environ = ["REEL_OPENBLAS", "REEL_TOOLCHAIN"],
)
