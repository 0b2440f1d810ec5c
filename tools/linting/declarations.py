"""The public names that C++ headers declare, as libclang sees them."""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from checkout import ROOT
from clang import cindex  # type: ignore[import-untyped]
from compiler import compiler_flags, make_include_folders

Kind = cindex.CursorKind

_TYPES = (Kind.CLASS_DECL, Kind.STRUCT_DECL, Kind.UNION_DECL, Kind.CLASS_TEMPLATE, Kind.ENUM_DECL)
_INTERNAL_NAMESPACE = "detail"


@dataclass(frozen=True)
class Name:
    """Overloads are equal. A base or a member is spelled without its scope."""

    spelling: str
    is_type: bool = False
    bases: tuple[str, ...] = ()
    members: tuple["Name", ...] = ()


def _is_named(cursor: cindex.Cursor) -> bool:
    """Whether it brings a name of its own, as a forward declaration, a deduction guide or an override does not."""
    if cursor.kind in _TYPES:
        return bool(cursor.is_definition()) and cursor.specialized_template is None
    return (
        cursor.kind.is_declaration()
        and cursor.spelling[:1].isidentifier()
        and cursor.spelling != "operator="
        and cursor.availability == cindex.AvailabilityKind.AVAILABLE
        and all(child.kind != Kind.CXX_OVERRIDE_ATTR for child in cursor.get_children())
    )


def _public_parts(definition: cindex.Cursor) -> Iterator[cindex.Cursor]:
    """A type's bases, members and friend operators. An internal base is replaced by its own parts."""
    for part in definition.get_children():
        if part.access_specifier in (cindex.AccessSpecifier.PROTECTED, cindex.AccessSpecifier.PRIVATE):
            continue
        if part.kind == Kind.CXX_BASE_SPECIFIER:
            base = part.referenced.specialized_template or part.referenced
            yield from _public_parts(base) if base.semantic_parent.spelling == _INTERNAL_NAMESPACE else [part]
        elif part.kind == Kind.FRIEND_DECL:
            yield from (friend for friend in part.get_children() if friend.spelling.startswith("operator"))
        elif _is_named(part) and not _is_constructor_or_parameter(part, definition):
            yield part


def _is_constructor_or_parameter(part: cindex.Cursor, definition: cindex.Cursor) -> bool:
    parameters = (Kind.TEMPLATE_TYPE_PARAMETER, Kind.TEMPLATE_NON_TYPE_PARAMETER, Kind.TEMPLATE_TEMPLATE_PARAMETER)
    return part.kind in parameters or part.spelling.partition("<")[0] == definition.spelling


def _name_of(cursor: cindex.Cursor, scope: str = "") -> Name:
    if cursor.kind not in _TYPES:
        return Name(scope + cursor.spelling)
    parts = list(_public_parts(cursor))
    bases = [part.referenced.spelling for part in parts if part.kind == Kind.CXX_BASE_SPECIFIER]
    members = dict.fromkeys(_name_of(part) for part in parts if part.kind != Kind.CXX_BASE_SPECIFIER)
    return Name(scope + cursor.spelling, True, tuple(bases), tuple(members))


def _names_in(namespace: cindex.Cursor, scope: str = "") -> Iterator[tuple[Path, Name]]:
    for cursor in namespace.get_children():
        if cursor.kind == Kind.NAMESPACE:
            if cursor.spelling != _INTERNAL_NAMESPACE:
                yield from _names_in(cursor, f"{scope}{cursor.spelling}::")
        elif _is_named(cursor) and cursor.semantic_parent.kind == Kind.NAMESPACE:
            yield Path(cursor.location.file.name), _name_of(cursor, scope)


def parse(headers: Iterable[Path], include_folders: Iterable[Path], skip_bodies: bool) -> cindex.TranslationUnit:
    """Parses a file that includes all the headers. An error in one of them ends the program."""
    libraries = Path(sys.prefix, "lib")
    cindex.Config.set_library_path(libraries)
    (resources,) = libraries.glob("clang/*")  # It holds <stddef.h>, and libclang does not find it by itself.
    unit = cindex.TranslationUnit.from_source(
        "all.cc",
        [*compiler_flags(), *(f"-I{folder}" for folder in include_folders), f"-resource-dir={resources}"],
        unsaved_files=[("all.cc", "".join(f'#include "{header}"\n' for header in headers))],
        options=cindex.TranslationUnit.PARSE_SKIP_FUNCTION_BODIES if skip_bodies else 0,
    )
    for error in unit.diagnostics:
        if error.severity >= cindex.Diagnostic.Error:
            file = Path(str(error.location.file)).resolve()
            sys.exit(f"{file}:{error.location.line}:{error.location.column}: error: {error.spelling}")
    return unit


def public_names(headers: Iterable[Path]) -> dict[Path, list[Name]]:
    """By file and in order, what the headers and their includes declare in the namespace reel, spelled from there."""
    names: dict[Path, list[Name]] = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="reel-lint-") as scratch:
        include_folders = make_include_folders(Path(scratch)).values()
        unit = parse((ROOT / header for header in headers), include_folders, skip_bodies=True)
        for cursor in unit.cursor.get_children():
            if cursor.kind == Kind.NAMESPACE and cursor.spelling == "reel":
                for file, name in _names_in(cursor):
                    if name not in (found := names[file.resolve().relative_to(ROOT)]):
                        found.append(name)
    return dict(names)
