"""Runs a test program with a GPU as its default device: a real one, or the emulator."""

load("@cuda//:defs.bzl", "CUDA_HOME", "HAS_CUDA", "HAS_GPU")

NEEDS_TOOLKIT = [] if HAS_CUDA else [Label(":absent")]

def _run(name, runner, program, args, launcher = [], data = [], env = {}, **kwargs):
    # buildifier: disable=native-sh-test
    native.sh_test(
        name = name,
        size = "enormous",
        srcs = [runner],
        args = launcher + ["$(rootpath {})".format(program), "--device=cuda", "--order=lex"] + args,
        data = [program] + data,
        env = env | {"CUDA_HOME": CUDA_HOME},
        **kwargs
    )

def gpu_test(name, program):
    """Bazel reports it as skipped on a machine with no GPU."""
    _run(
        name,
        Label(":run_on_gpu"),
        program,
        args = [],
        tags = ["exclusive"],
        target_compatible_with = [] if HAS_CUDA and HAS_GPU else [Label(":absent")],
    )

def emulated_test(name, program, cases = [], env = {}, ranks = 1, **kwargs):
    """Runs the `cases`, or all, on the emulator, and then puts each kernel that they used through the real NVRTC."""
    _run(
        name,
        Label("//tests/gpu/emulator:run"),
        program,
        args = ['"{}"'.format(",".join(cases))] if cases else [],
        launcher = ["tests/api/distributed/mpirun", str(ranks)] if ranks > 1 else [],
        data = [Label("//tests/api/distributed:launcher"), Label("//tests/gpu/emulator"), Label("//tests/gpu/jit:compile_sources")],
        env = env | {"EMULATOR_COMPILER": "$(CC)"},
        target_compatible_with = NEEDS_TOOLKIT,
        toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
        **kwargs
    )
