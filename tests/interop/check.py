"""Exchanges files and memory with NumPy, safetensors and TensorBoard: `check.py LIBRARY`.

What one side writes is read by the other, and compared through DLPack. It prints PASS or FAIL for each case.
"""

import sys
import tempfile
import traceback
import weakref
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from unittest import TestCase, mock

import numpy as np
import safetensors
import safetensors.numpy
from bridge import Reel, ReelError
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

Arrays = Mapping[str, np.ndarray]

reel = Reel(Path(sys.argv[1]))
cases: list[Callable[[Path], None]] = []
case = cases.append

DTYPES = ["bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
DTYPES += ["float16", "float32", "float64"]


def of_each_dtype(dtypes: list[str]) -> Arrays:
    return {dtype: (np.arange(-3, 27).reshape(2, 3, 5) * 1001).astype(dtype) for dtype in dtypes}


def shared_arrays() -> Arrays:
    grid = np.arange(12.0).reshape(3, 4)
    return {
        **of_each_dtype(DTYPES),
        "above 2^63": np.array([2**63 + 1, 2**64 - 1], "uint64"),
        "0-d": np.array(2.5),
        "empty": np.zeros((2, 0), "float32"),
        "special": np.array([np.nan, np.inf, -0.0, 5e-324]),
        "transposed": grid.T,
        "broadcast": np.broadcast_to(grid[1], (2, 4)),
        "sliced": grid[1:, ::2],
        'größe "1"/x': np.arange(30_000, dtype="float32"),
    }


def assert_same(actual: Arrays, expected: Arrays) -> None:
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        wanted = array.astype(array.dtype.name)  # In this machine's byte order.
        assert (actual[name].dtype, actual[name].shape) == (wanted.dtype, wanted.shape), name
        assert actual[name].tobytes() == wanted.tobytes(), name


def assert_loads(path: Path, expected: Arrays) -> None:
    reel.call("load", path)
    assert len(reel) == len(expected)
    assert_same({name: np.from_dlpack(reel.offer(name)) for name in expected}, expected)


def hand_over(arrays: Arrays) -> None:
    reel.call("clear")
    for name, array in arrays.items():
        reel.put(name, array)


@case
def reel_reads_safetensors(folder: Path) -> None:
    arrays = {name: array.copy(order="C") for name, array in shared_arrays().items()}
    metadata = {"format": "pt", 'a "b"': "é\n\\"}
    safetensors.numpy.save_file(arrays, folder / "a.safetensors", metadata)
    assert_loads(folder / "a.safetensors", arrays)
    reel.call("save", folder / "b.safetensors", False)
    assert safetensors.safe_open(folder / "b.safetensors", "numpy").metadata() == metadata


@case
def python_reads_safetensors(folder: Path) -> None:
    for arrays in shared_arrays(), {}:
        hand_over(arrays)
        reel.call("save", folder / "a.safetensors", False)
        assert_same(safetensors.numpy.load_file(folder / "a.safetensors"), arrays)


@case
def python_reads_a_checkpoint(folder: Path) -> None:
    weight, bias = np.arange(6, dtype="float32").reshape(2, 3), np.ones(2, "float32")
    hand_over({"weight": weight, "bias": bias})
    reel.call("save_checkpoint", folder / "run.safetensors")
    saved = safetensors.numpy.load_file(folder / "run.safetensors")
    assert saved.pop("random.cpu").shape == (2,)
    assert_same(saved, {"model.weight": weight, "model.bias": bias})


@case
def reel_reads_npy(folder: Path) -> None:
    for array in shared_arrays().values():
        for variant in array, array.copy(order="F"), array.astype(array.dtype.newbyteorder(">"), order="F"):
            for version in (1, 0), (2, 0), (3, 0):
                with (folder / "a.npy").open("wb") as file:
                    np.lib.format.write_array(file, variant, version)
                assert_loads(folder / "a.npy", {"array": array})


@case
def reel_reads_each_spelling_of_a_dtype(folder: Path) -> None:
    letters = [order + letter for order in ("", "<", ">", "=", "|") for letter in np.typecodes["All"]]
    for descr in [*np.sctypeDict, *letters]:
        if np.dtype(descr).name not in DTYPES:
            continue
        with (folder / "a.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": (3,)})
            file.write(np.array([0, 1, 100], descr).tobytes())
        assert_loads(folder / "a.npy", {"array": np.load(folder / "a.npy")})


@case
def reel_refuses_other_arrays(folder: Path) -> None:
    for dtype, reason in ("O", "pickled"), ("complex64", "no dtype"), ("U3", "no dtype"), ("i4,f4", "records"):
        np.save(folder / "a.npy", np.zeros(2, dtype))
        with TestCase().assertRaisesRegex(ReelError, reason):
            reel.call("load", folder / "a.npy")


@case
def numpy_reads_npy(folder: Path) -> None:
    for array in shared_arrays().values():
        hand_over({"array": array})
        reel.call("save", folder / "a.npy", False)
        assert_same({"array": np.load(folder / "a.npy")}, {"array": array})


@case
def reel_reads_npz(folder: Path) -> None:
    for save in np.savez, np.savez_compressed:
        for arrays in shared_arrays(), {}:
            # With a low limit, the directory takes its ZIP64 form too.
            for limit in zipfile.ZIP64_LIMIT, 10:
                with mock.patch("zipfile.ZIP64_LIMIT", limit):
                    save(folder / "a.npz", **arrays)
                assert_loads(folder / "a.npz", arrays)


@case
def numpy_reads_npz(folder: Path) -> None:
    for compress in False, True:
        for arrays in shared_arrays(), {}:
            hand_over(arrays)
            reel.call("save", folder / "a.npz", compress)
            assert_same(dict(np.load(folder / "a.npz")), arrays)


@case
def reel_reads_savetxt(folder: Path) -> None:
    array = np.random.default_rng(1).normal(size=(200, 3)) ** 25
    for delimiter in ", \t;":
        for header in "", delimiter.join("abc"):
            np.savetxt(folder / "a.csv", array, delimiter=delimiter, header=header)
            assert_loads(folder / "a.csv", {"array": array})


@case
def dlpack_keeps_the_address(_: Path) -> None:
    for name, array in shared_arrays().items():
        for versioned in [True, False] if array.flags.writeable else [True]:
            reel.put(name, array, versioned)
            back = np.from_dlpack(reel.offer(name, versioned))
            assert_same({name: back}, {name: array})
            if array.size > 0:  # An empty one has no address, so NumPy makes its own.
                assert (back.ctypes.data, back.strides) == (array.ctypes.data, array.strides), name
                assert not back.flags.writeable, name
    reel.put("reversed", np.arange(5)[::-1])
    assert np.from_dlpack(reel.offer("reversed")).tolist() == [4, 3, 2, 1, 0]


@case
def dlpack_leaves_numpys_memory_alone_and_releases_it(_: Path) -> None:
    array = np.zeros(1000)
    reel.put("a", array)
    reel.call("increment", "a")
    assert (array == 0).all() and (np.from_dlpack(reel.offer("a")) == 1).all()

    reel.put("a", array)
    back, watcher = np.from_dlpack(reel.offer("a")), weakref.ref(array)
    del array
    reel.call("clear")
    assert watcher() is not None
    del back
    assert watcher() is None


@case
def tensorboard_reads_scalars_and_histograms(folder: Path) -> None:
    weights = np.random.default_rng(1).normal(size=1000)
    hand_over({"loss": np.array(0.25), "weights": weights})
    reel.call("log", folder)
    events = EventAccumulator(str(folder), size_guidance={"histograms": 0}).Reload()
    assert [(e.step, e.value) for e in events.Scalars("train/größe")] == [(0, 0.25), (1, 1.25), (300, 300.25)]
    assert [event.step for event in events.Histograms("weights")] == [0, 1, 300]
    for event in events.Histograms("weights"):
        values, logged = weights + event.step, event.histogram_value
        counts, edges = np.histogram(values, 10)
        assert (logged.min, logged.max, logged.num) == (values.min(), values.max(), values.size)
        np.testing.assert_allclose([logged.sum, logged.sum_squares], [values.sum(), (values**2).sum()], rtol=1e-12)
        assert logged.bucket[-10:] == counts.tolist() and sum(logged.bucket) == values.size
        np.testing.assert_allclose(logged.bucket_limit[-10:], edges[1:], rtol=1e-12)


def main() -> int:
    status = 0
    for check in cases:
        with tempfile.TemporaryDirectory() as folder:
            try:
                check(Path(folder))
                print("PASS", check.__name__)
            except Exception:
                traceback.print_exc()
                print("FAIL", check.__name__)
                status = 1
            reel.call("clear")  # NumPy's deleters must run while Python does.
    return status


if __name__ == "__main__":
    sys.exit(main())
