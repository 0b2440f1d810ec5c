"""Has GCC parse common headers once, and not again for each source file."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "CPP_COMPILE_ACTION_NAME")
load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

# Both are built into the pinned Bazel. Later versions load them from rules_cc, which would have to be downloaded.
_CcInfo = CcInfo  # buildifier: disable=native-cc-info
_cc_common = cc_common  # buildifier: disable=native-cc-common

def _precompiled_headers(ctx):
    source = ctx.actions.declare_file(ctx.label.name + ".txt")
    ctx.actions.write(source, "".join(["#include <{}>\n".format(header) for header in ctx.attr.headers]))

    # NAME.h does not exist. So a compiler that rejects NAME.h.gch stops, and does not fall back on slow parsing.
    output = ctx.actions.declare_file(ctx.label.name + ".h.gch")

    toolchain = find_cpp_toolchain(ctx)
    features = _cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain, requested_features = ctx.features)
    context = _cc_common.merge_compilation_contexts(compilation_contexts = [dep[_CcInfo].compilation_context for dep in ctx.attr.deps])
    variables = _cc_common.create_compile_variables(
        feature_configuration = features,
        cc_toolchain = toolchain,
        source_file = source.path,
        output_file = output.path,
        # With -MD, GCC stores the list of included files in the output, where -fpch-deps finds it.
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts + ["-MD", "-MF/dev/null", "-xc++-header"],
        include_directories = context.includes,
        quote_include_directories = context.quote_includes,
        system_include_directories = context.system_includes,
        preprocessor_defines = context.defines,
        use_pic = True,
    )
    action = {"action_name": CPP_COMPILE_ACTION_NAME, "feature_configuration": features}
    ctx.actions.run(
        executable = _cc_common.get_tool_for_action(**action),
        arguments = _cc_common.get_memory_inefficient_command_line(variables = variables, **action),
        env = _cc_common.get_environment_variables(variables = variables, **action),
        inputs = depset([source], transitive = [context.headers, toolchain.all_files]),
        outputs = [output],
        mnemonic = "CppPrecompile",
        progress_message = "Precompiling %{label}",
    )
    own = _cc_common.create_compilation_context(headers = depset([source, output]))
    return [
        DefaultInfo(files = depset([output])),
        _CcInfo(compilation_context = _cc_common.merge_compilation_contexts(compilation_contexts = [own, context])),
    ]

precompiled_headers = rule(
    doc = "To use it, a target depends on it, has the same `copts`, and adds those of `precompiled_copts`.",
    implementation = _precompiled_headers,
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [_CcInfo], doc = "The libraries that the headers belong to."),
        "headers": attr.string_list(mandatory = True, doc = "As they are written between < and >."),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)

def precompiled_copts(label):
    """The flags that make a source file start with the precompiled headers of the target `label`."""
    return [
        "-include",
        "{}/{}.h".format(label.package, label.name),
        "-Winvalid-pch",
        # Tells Bazel to compile the file again when one of the headers changes.
        "-fpch-deps",
    ]
