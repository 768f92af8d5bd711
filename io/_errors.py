"""The error that a user can act on, and the phrases that its messages share."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """A mistake in a file or setting. Commands print it as one line and exit with 2."""


@contextmanager
def decoding(path: Path, what: str) -> Iterator[None]:
    """Blames the file for whatever its decoder raises: on damaged bytes, that can be any exception."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{path}: cannot be read as {what} ({getattr(error, 'strerror', None) or error})") from error


def first_few(names: Sequence[str], most: int = 3) -> str:
    """`'a', 'b', 'c' and 7 more`."""
    listed = ", ".join(map(repr, names[:most]))
    return listed if len(names) <= most else f"{listed} and {len(names) - most} more"


def choose(name: str, known: Collection[str], what: str) -> str:
    """`name`, if it is known; otherwise an error with the nearest name and the valid ones."""
    if name in known:
        return name
    by_lower = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1)
    hint = f" (did you mean {by_lower[nearest[0]]!r}?)" if nearest else ""
    raise InputError(f"unknown {what} {name!r}{hint}; choose from {first_few(list(known), 60)}")
