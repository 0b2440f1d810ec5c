"""The targets of one folder of api/."""

load("//tools/build:rules.bzl", "reel_library")

def api_folder(name, private_headers = [], deps = [], visibility = [], **kwargs):
    """A library of all the folder's files, and the list of its headers for the installed package."""
    native.filegroup(
        name = "public_headers",
        srcs = native.glob(["**/*.h"], exclude = private_headers),
        visibility = [Label("//api:__pkg__")],
    )
    reel_library(
        name = name,
        srcs = native.glob(["**/*.cc"]),
        hdrs = native.glob(["**/*.h"]),
        strip_include_prefix = "/api",
        visibility = visibility or [Label("//api:__subpackages__"), Label("//tests:__subpackages__")],
        deps = deps + [Label("//api:engine")],
        **kwargs
    )
