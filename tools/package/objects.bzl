"""Lists a cc_library's object files. Given the library itself, the linker would take only the ones that are called."""

# It is built into the pinned Bazel. Later versions load it from rules_cc, which would have to be downloaded.
_CcInfo = CcInfo  # buildifier: disable=native-cc-info

def _objects_of(ctx):
    return [DefaultInfo(files = depset([
        object_file
        for target in ctx.attr.libraries
        for linker_input in target[_CcInfo].linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
        if ctx.attr.with_alwayslink or not library.alwayslink
        for object_file in library.pic_objects
    ]))]

objects_of = rule(
    doc = "The object files of libraries and their dependencies.",
    implementation = _objects_of,
    attrs = {
        "libraries": attr.label_list(providers = [_CcInfo], mandatory = True),
        "with_alwayslink": attr.bool(doc = "Also list the objects that the linker takes anyway from `deps`."),
    },
)
