"""Python's side of bridge.cc. Tensors cross in DLPack's capsules."""

import ctypes
from pathlib import Path
from typing import Any

_python = ctypes.pythonapi
_python.PyCapsule_New.restype = ctypes.py_object
_python.PyCapsule_GetPointer.restype = ctypes.c_void_p

# A capsule keeps the address of its name, so these must live on.
_FRESH = {True: b"dltensor_versioned", False: b"dltensor"}
_USED = {True: b"used_dltensor_versioned", False: b"used_dltensor"}


class ReelError(Exception):
    pass


class Reel:
    def __init__(self, library: Path) -> None:
        self._library = ctypes.PyDLL(str(library))

    def call(self, name: str, *arguments: object) -> None:
        function = getattr(self._library, f"reel_{name}")
        function.restype = ctypes.c_char_p
        if error := function(*(str(a).encode() if isinstance(a, str | Path) else a for a in arguments)):
            raise ReelError(error.decode())

    def __len__(self) -> int:
        count = ctypes.c_size_t()
        self.call("count", ctypes.byref(count))
        return count.value

    def put(self, name: str, array: Any, versioned: bool = True) -> None:
        capsule = ctypes.py_object(array.__dlpack__(max_version=(1, 0) if versioned else None))
        pointer = ctypes.c_void_p(_python.PyCapsule_GetPointer(capsule, _FRESH[versioned]))
        _python.PyCapsule_SetName(capsule, _USED[versioned])
        self.call("put", name, versioned, pointer)

    def offer(self, name: str, versioned: bool = True) -> "Offer":
        """What a library's `from_dlpack` takes."""
        return Offer(self, name, versioned)


class Offer:
    def __init__(self, reel: Reel, name: str, versioned: bool) -> None:
        self._reel, self._name, self._versioned = reel, name, versioned

    def __dlpack__(self, **_: object) -> object:
        pointer = ctypes.c_void_p()
        self._reel.call("get", self._name, self._versioned, ctypes.byref(pointer))
        return _python.PyCapsule_New(pointer, _FRESH[self._versioned], None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # The CPU.
