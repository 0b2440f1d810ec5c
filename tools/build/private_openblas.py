"""Writes a copy of SciPy's OpenBLAS that shares nothing with any other in a process, and its licence, to a new folder.

Two entries of the library's dynamic section change:
- DT_SONAME becomes DT_SYMBOLIC. With no name, the copy is never taken for the host's. Its calls to its own functions
  stay inside it, even where the host exports functions of the same names.
- DT_FINI_ARRAYSZ becomes 0. Its finaliser would free its memory at exit, when destructors and threads may still use it.
"""

import io
import struct
import sys
from importlib import metadata
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_D_TAG

ENTRY = struct.Struct("<qQ")  # A tag and its value.
ZEROED_AS = {"DT_SONAME": "DT_SYMBOLIC", "DT_FINI_ARRAYSZ": "DT_FINI_ARRAYSZ"}


def file_of_wheel(name: str) -> bytes:
    (file,) = (file for file in metadata.files("scipy-openblas32") or [] if file.name == name)
    return file.read_binary()


def made_private(library: bytes) -> bytearray:
    dynamic = ELFFile(io.BytesIO(library)).get_section_by_name(".dynamic")
    tags = [tag["d_tag"] for tag in dynamic.iter_tags()]
    copy = bytearray(library)
    for old, new in ZEROED_AS.items():
        ENTRY.pack_into(copy, dynamic["sh_offset"] + tags.index(old) * ENTRY.size, ENUM_D_TAG[new], 0)
    return copy


def main() -> None:
    folder = Path(sys.argv[1])
    partial = folder.with_suffix(".partial")
    partial.mkdir(exist_ok=True)
    (partial / "libopenblas-reel.so").write_bytes(made_private(file_of_wheel("libscipy_openblas.so")))
    (partial / "LICENSE.txt").write_bytes(file_of_wheel("LICENSE.txt"))
    partial.rename(folder)


if __name__ == "__main__":
    main()
