"""The glob of `--only` and `--variant`. A bundle's script includes it, and runs on Python 3.6."""

from fnmatch import fnmatchcase


def matches(variant_id: str, glob: str) -> bool:
    """Whether the glob matches the id, or its start up to a dash, as `ppu` and `cuda12` do."""
    return any(fnmatchcase(variant_id, glob.strip() + rest) for rest in ("", "-*"))
