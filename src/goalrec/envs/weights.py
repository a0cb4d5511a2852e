"""Reading published network weights without running any code that their file names."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
import torch

HEADERS = 3
"""The pickles that open an old file: a magic number, a version, and facts about the machine that wrote it."""


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """A saved `state_dict`. torch reads files from before its version 1.6 only if it may run code, so we read those."""
    if zipfile.is_zipfile(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    with path.open("rb") as file:
        places, keys = [_Places(file).load() for _ in range(HEADERS + 2)][HEADERS:]
        storages = {key: np.fromfile(file, "<f4", np.fromfile(file, "<i8", 1)[0]) for key in keys}
    return {
        name: torch.tensor(storages[key]).as_strided(shape, strides, offset)
        for name, (key, offset, shape, strides) in dict(places).items()
    }


class _Places(pickle.Unpickler):
    """Gives each float tensor as its place in a storage, and refuses all other classes and functions."""

    def find_class(self, module: str, name: str) -> Any:
        return {
            ("collections", "OrderedDict"): OrderedDict,
            ("torch", "FloatStorage"): None,
            ("torch._utils", "_rebuild_tensor_v2"): lambda *arguments: arguments[:4],
        }[module, name]

    def persistent_load(self, storage: Any) -> Any:
        return storage[2]
