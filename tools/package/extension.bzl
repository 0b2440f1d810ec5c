"""Reel as a dependency of a Bzlmod workspace. docs/embedding.md shows the lines to write."""

load(":repository.bzl", "reel_package")

def _reel(ctx):
    reel_package(name = "reel")

    # It takes no tags and downloads nothing, so the lock file needs no entry for it.
    return ctx.extension_metadata(reproducible = True)

reel = module_extension(
    doc = "Defines the repository `reel`: the installed package, built with Reel's own toolchain.",
    implementation = _reel,
)
