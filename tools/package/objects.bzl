"""Lets a shared library hold the whole of a cc_library, of which the linker would take only what is called."""

# Built into the pinned Bazel; the real rules_cc, which later ones load it from, would have to be downloaded.
_CcInfo = CcInfo  # buildifier: disable=native-cc-info

def _objects_of(ctx):
    return [DefaultInfo(files = depset([
        object_file
        for target in ctx.attr.libraries
        for linker_input in target[_CcInfo].linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
        if not library.alwayslink
        for object_file in library.pic_objects
    ]))]

objects_of = rule(
    doc = "The object files of libraries and their dependencies, but for those that are always linked anyway.",
    implementation = _objects_of,
    attrs = {"libraries": attr.label_list(providers = [_CcInfo], mandatory = True)},
)
