"""The one way of reading a text file that a user wrote."""

import json


def decode_text(raw: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, with or without a byte order mark, or the UTF-16 that Windows tools save."""
    return raw.decode(json.detect_encoding(raw), errors)
