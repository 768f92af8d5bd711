"""Weights from the Hugging Face Hub."""

import re
from pathlib import Path

from ventrax import io

WEIGHTS = "model.safetensors"


def hub_file(repository: str, family: str) -> Path:
    """A repository's weights. A cached copy is used without asking the network."""
    import huggingface_hub
    from huggingface_hub.errors import EntryNotFoundError

    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, WEIGHTS)
        return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, WEIGHTS))
    except (OSError, ValueError, EntryNotFoundError) as error:
        raise io.InputError(
            f"cannot download {repository} ({type(error).__name__}); fetch "
            f"https://huggingface.co/{repository}/resolve/main/{WEIGHTS} and give it as {family}@path/to/{WEIGHTS}"
        ) from error


def hub_digest(file: Path) -> str:
    """The Hub's cache names a large file by its SHA-256, which saves hashing it on every run."""
    blob = file.resolve().name
    return blob if re.fullmatch(r"[0-9a-f]{64}", blob) else io.file_digest(file)
