"""`daliforge.lock`: hashes and commits that are recorded on first use and enforced after."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from daliforge.errors import DaliforgeError, UsageError
from daliforge.support.files import locked, replacing
from daliforge.support.paths import cache_root, require_writable
from daliforge.support.toml import check_format, read_toml

FORMAT = 1
HEADER = "# Written by daliforge. Commit this file; delete an entry to accept a new value.\n"


@dataclass(frozen=True)
class Lock:
    """Text values under nested keys, such as `("dali", "ppu-cuda12", "1.44.0", "x86_64")`."""

    path: Path
    frozen: bool = False
    """`--locked`: a missing entry is an error."""

    def get(self, keys: Sequence[str]) -> str | None:
        value = self._table(self._read(), keys).get(keys[-1])
        if value is None and self.frozen:
            raise DaliforgeError(
                f"{self.path} has no entry for {' '.join(keys)}, and --locked forbids adding one.",
                "Run once without --locked, and commit the lock file.",
            )
        return None if value is None else str(value)

    def record(self, keys: Sequence[str], value: str) -> str:
        """Store `value` unless there is one already, and return the one that stands."""
        guard = hashlib.sha256(bytes(self.path)).hexdigest()[:16]
        with locked(cache_root() / "locks" / guard):
            if known := self.get(keys):
                return known
            require_writable(
                self.path.parent, f"{self.path.name} needs an entry; make it writable."
            )
            document = {"format": FORMAT, **self._read()}
            self._table(document, keys)[keys[-1]] = value
            with replacing(self.path) as draft:
                draft.write_text(HEADER + tomli_w.dumps(_sorted(document)), encoding="utf-8")
        return value

    def _read(self) -> dict[str, Any]:
        document = read_toml(self.path) if self.path.exists() else {}
        check_format(document, FORMAT, self.path)
        return document

    def _table(self, document: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
        for key in keys[:-1]:
            document = document.setdefault(key, {})
            if not isinstance(document, dict):
                raise UsageError(f"{self.path}: {key} is not a table.", "Delete that entry.")
        return document


def _sorted(table: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _sorted(value) if isinstance(value, dict) else value
        for key, value in sorted(table.items())
    }
