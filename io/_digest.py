"""Content hashes, which name work units."""

import hashlib
import json
from pathlib import Path

import numpy as np


def digest(*parts: object) -> str:
    """SHA-256 of any nesting of JSON values and arrays."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_describe).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _describe(value: object) -> list[object]:
    array = np.asarray(value, order="C")
    if array.dtype.hasobject:
        raise TypeError(f"cannot hash a {type(value).__name__}")
    return [array.dtype.str, array.shape, hashlib.sha256(array.reshape(-1).view(np.uint8).data).hexdigest()]
