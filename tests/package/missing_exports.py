"""Prints what the installed headers declare without defining it, and the library does not export.

Usage: `missing_exports.py INCLUDE_FOLDER <SYMBOLS`, with the library's mangled symbols as input and with tools/linting
on the module path.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from clang import cindex
from declarations import Kind, parse

SCOPES = (Kind.NAMESPACE, Kind.CLASS_DECL, Kind.STRUCT_DECL, Kind.UNION_DECL, Kind.FRIEND_DECL)
LINKED = (
    Kind.FUNCTION_DECL,
    Kind.CXX_METHOD,
    Kind.CONSTRUCTOR,
    Kind.DESTRUCTOR,
    Kind.CONVERSION_FUNCTION,
    Kind.VAR_DECL,
)


def lacks_definition(cursor: cindex.Cursor) -> bool:
    """A deleted function, or one that is marked as a mistake, is not available and needs none."""
    return (
        cursor.get_definition() is None
        and cursor.availability != cindex.AvailabilityKind.NOT_AVAILABLE
        and not cursor.is_pure_virtual_method()
        and [token.spelling for token in cursor.get_tokens()][-2:] != ["=", "default"]
    )


def is_instantiated_by_library(cursor: cindex.Cursor, scope: cindex.Cursor) -> bool:
    if cursor.kind == Kind.CLASS_TEMPLATE:
        return any(member.kind in LINKED and lacks_definition(member) for member in cursor.get_children())
    # Deduction guides have no body, and neither have the helpers in `detail` that serve only inside decltype.
    return (
        cursor.kind == Kind.FUNCTION_TEMPLATE
        and scope.kind == Kind.NAMESPACE
        and scope.spelling != "detail"
        and cursor.spelling.isidentifier()
        and lacks_definition(cursor)
    )


def wanted_in(scope: cindex.Cursor) -> Iterator[tuple[cindex.Cursor, str]]:
    """Each declaration that needs the library, with the text that some exported symbol must contain."""
    for cursor in scope.get_children():
        if scope.kind == Kind.FRIEND_DECL and not cursor.spelling.startswith("operator"):
            continue  # If a friend is public, a header declares it outside the class too.
        if cursor.kind in SCOPES:
            yield from wanted_in(cursor)
        elif cursor.kind in LINKED and lacks_definition(cursor):
            yield cursor, f"\n{cursor.mangled_name}\n"
        elif is_instantiated_by_library(cursor, scope):
            # In a mangled name, a template's name follows its length, and an I opens its arguments.
            yield cursor, f"{len(cursor.spelling)}{cursor.spelling}I"


def follows_the_pragmas(cursor: cindex.Cursor) -> bool:
    before = Path(cursor.location.file.name).read_bytes()[: cursor.location.offset]
    return b"#pragma GCC visibility pop" in before


def main(include: Path) -> None:
    exported = "\n" + sys.stdin.read()
    unit = parse(sorted(include.rglob("*.h")), [include], skip_bodies=False)
    namespaces = [cursor for cursor in unit.cursor.get_children() if cursor.spelling == "reel"]
    uses = (cursor for namespace in namespaces for cursor in namespace.walk_preorder() if cursor.kind.is_expression())
    used = {cursor.referenced.get_usr() for cursor in uses if cursor.referenced is not None}
    for namespace in namespaces:
        for cursor, text in wanted_in(namespace):
            # What follows the pragmas is hidden on purpose. That is right as long as no code in a header uses it.
            if text not in exported and (cursor.get_usr() in used or not follows_the_pragmas(cursor)):
                print(f"{cursor.location.file}:{cursor.location.line}: {cursor.displayname}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
