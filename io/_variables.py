"""The named variables of MATLAB and NumPy files."""

import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ._errors import InputError

ARRAY_SUFFIXES = (".mat", ".npz", ".npy")
UNNAMED = "arr_0"


def read_variables(path: Path) -> dict[str, Any]:
    """Each variable of a file, in MATLAB's axis order for `.mat`. One that cannot be read safely is `None`."""
    try:
        return _matlab(path) if path.suffix.lower() == ".mat" else _numpy(path)
    except (OSError, ValueError, TypeError, IndexError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as a {path.suffix} file ({error})") from error


def _matlab(path: Path) -> dict[str, Any]:
    import pymatreader
    from scipy.io.matlab import MatReadError

    try:
        with warnings.catch_warnings(action="ignore"):  # its warnings are about variables that come back as None
            variables = pymatreader.read_mat(path)
    except MatReadError as error:
        raise ValueError(error) from error
    # Sorted, because v7.3 files keep no order.
    return {name: variables[name] for name in sorted(variables) if not name.startswith(("__", "#"))}


def _numpy(path: Path) -> dict[str, Any]:
    try:
        loaded = np.load(path, allow_pickle=False)
    except ValueError as error:
        raise ValueError("it is cut short, or holds Python objects, which are never loaded") from error
    if isinstance(loaded, np.ndarray):
        return {UNNAMED: loaded}
    with loaded:
        return {name: _member(loaded, name) for name in loaded.files}


def _member(archive: Any, name: str) -> np.ndarray | None:
    try:
        return archive[name]
    except ValueError:  # an array of Python objects
        return None
