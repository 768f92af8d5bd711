"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFTS = ".ventrax-*.part"


@contextmanager
def replacing(*paths: Path) -> Iterator[list[Path]]:
    """Yields a temporary name for each path. Only once all are written and synced do they take their places."""
    drafts = [path.with_name(DRAFTS.replace("*", secrets.token_hex(8))) for path in paths]
    try:
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        yield drafts
        for draft in drafts:
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)
    except OSError as error:
        # A failed write() carries no file name.
        if error.strerror and not error.filename:
            error.filename = str(paths[0].parent)
        raise
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
