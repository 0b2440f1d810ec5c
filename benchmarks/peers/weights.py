"""A model's exported parameters, in the layouts that array libraries usually give them."""

from pathlib import Path

import numpy as np
from protocol import read_array, width_of

TABLES = {"embedding.weight", "wte.weight", "wpe.weight"}


def _in_usual_layout(name: str, arrays: dict[str, np.ndarray], width: int) -> np.ndarray:
    array = arrays[name]
    if name in TABLES:
        return array.reshape(-1, width)
    outputs = len(arrays[name.replace("weight", "bias")])
    if len(array) == outputs:
        return array
    if name.startswith("conv"):
        return array.reshape(outputs, -1, 3, 3).transpose(2, 3, 1, 0)
    return array.reshape(-1, outputs) if name.startswith("h.") else array.reshape(outputs, -1).T


def read_parameters(folder: Path) -> dict[str, np.ndarray]:
    """A matrix is [inputs, outputs], and a convolution's kernel is [height, width, inputs, outputs]."""
    arrays = {path.stem: read_array(path) for path in folder.glob("*.*.f32")}
    return {name: _in_usual_layout(name, arrays, width_of(folder)) for name in arrays}


def initial_statistics(parameters: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each batch norm's running mean and variance."""
    return {
        name.removesuffix(".bias"): np.stack([np.zeros_like(bias), np.ones_like(bias)])
        for name, bias in parameters.items()
        if name.startswith("norm") and name.endswith(".bias")
    }
