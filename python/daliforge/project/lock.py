"""`daliforge.lock`: hashes and commits that are recorded on first use and enforced after."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from daliforge.errors import DaliforgeError, UsageError
from daliforge.support.files import key_of, locked, replacing
from daliforge.support.paths import cache_root, require_writable
from daliforge.support.toml import check_format, read_toml

FORMAT = 1
HEADER = "# Written by daliforge. Commit this file; delete an entry to accept a new value.\n"


@dataclass(frozen=True)
class Lock:
    """Values under nested keys, such as `("dali", "ppu-cuda12", "1.44.0", "x86_64")`."""

    path: Path
    frozen: bool = False
    """`--locked`: a missing entry is an error."""

    def get(self, keys: Sequence[str]) -> str | None:
        value = self.peek(keys)
        if value is None:
            self._require_unfrozen(keys)
        return None if value is None else str(value)

    def peek(self, keys: Sequence[str]) -> Any:
        """The entry, or None if there is none, which here is not an error."""
        return self._table(self._read(), keys).get(keys[-1])

    def record(self, keys: Sequence[str], value: str) -> str:
        """Store `value` unless there is one already, and return the value that is stored."""
        with self._guard("write"):
            if known := self.get(keys):
                return known
            self._write(keys, value)
        return value

    def table(
        self,
        keys: Sequence[str],
        make: Callable[[], dict[str, Any]],
        is_current: Callable[[dict[str, Any]], bool] = bool,
    ) -> dict[str, Any]:
        """The table under `keys`. If it is missing or out of date, `make` gives a new one."""
        with self._guard(*keys):
            entry = self.peek(keys)
            if not (isinstance(entry, dict) and is_current(entry)):
                self._require_unfrozen(keys)
                entry = _laid_out(make()).unwrap()
                with self._guard("write"):
                    self._write(keys, entry)
        return dict(entry)

    def _guard(self, *purpose: str) -> AbstractContextManager[None]:
        return locked(cache_root() / "locks" / key_of(self.path, purpose))

    def _require_unfrozen(self, keys: Sequence[str]) -> None:
        if self.frozen:
            raise DaliforgeError(
                f"{self.path} has no entry for {' '.join(keys)} that matches the project, and "
                "--locked forbids adding one.",
                "Run once without --locked, and commit the lock file.",
            )

    def _write(self, keys: Sequence[str], value: object) -> None:
        require_writable(self.path.parent, f"{self.path.name} needs an entry; make it writable.")
        document = {"format": FORMAT, **self._read()}
        self._table(document, keys)[keys[-1]] = value
        with replacing(self.path) as draft:
            draft.write_text(HEADER + tomlkit.dumps(_laid_out(document)), encoding="utf-8")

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


def _laid_out(value: Any) -> Any:
    """Sorted keys, and a line for each item of a list, so that the file's diffs stay small."""
    if isinstance(value, dict):
        return tomlkit.item({key: _laid_out(one) for key, one in sorted(value.items())})
    return tomlkit.item(list(value)).multiline(True) if isinstance(value, list | tuple) else value
