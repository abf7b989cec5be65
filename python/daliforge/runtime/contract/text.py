"""Read text files: those that a user wrote, and those of the system."""

import json
from pathlib import Path


def decode_text(raw: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, with or without a byte order mark, or the UTF-16 that Windows tools save."""
    return raw.decode(json.detect_encoding(raw), errors)


def read_text(path: Path) -> str:
    """The file's text, or nothing if it cannot be read."""
    try:
        return path.read_bytes().decode(errors="replace")
    except OSError:
        return ""
