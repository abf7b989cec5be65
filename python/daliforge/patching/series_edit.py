"""Edit a `series.toml` for `patch refresh`, keeping its comments and layout."""

import json
import re
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Table

from daliforge.errors import UsageError
from daliforge.patching.series import Patch
from daliforge.runtime.contract.text import decode_text
from daliforge.support.files import replacing


def successor_name(name: str, version: str) -> str:
    return f"{re.sub(r'-dali[0-9.]+$', '', name)}-dali{version}"


def add_successor(patch: Patch, version: str, diff: bytes) -> Path:
    """Write `diff`, and list it after `patch` to take over from `version` on."""
    name = successor_name(patch.name.partition("/")[2], version)
    path = patch.series.with_name(f"{name}.patch")
    if path.exists():
        raise UsageError(f"{path} exists already.", "Rename it, here and in series.toml.")
    releases = _narrowed(patch, f">={version}") if patch.covers(version) else f"=={version}"
    scope = {"scope": patch.scope} if patch.scope != "headers" else {}
    with replacing(path) as draft:
        draft.write_bytes(diff)
        end_range(patch, version, {"why": patch.why, "diff": path.name, "dali": releases, **scope})
    return path


def end_range(patch: Patch, version: str, successor: dict[str, Any] | None = None) -> None:
    """Limit `patch` to the releases before `version`."""
    raw = patch.series.read_bytes()
    text = decode_text(raw)
    document: Any = tomlkit.parse(text.replace("\r\n", "\n").removesuffix("\n") + "\n")
    entries = document["patch"]
    names = [entry.get("name") or Path(entry.get("diff", "")).stem for entry in entries]
    at = names.index(patch.name.partition("/")[2])
    entry = entries[at]
    # tomlkit counts the comments above the next table as the end of this one.
    below: list[Any] = []
    while isinstance(entry, Table) and entry.value.body[-1][0] is None:
        below.insert(0, entry.value.body.pop()[1])
    if patch.covers(version):
        entry["dali"] = _narrowed(patch, f"<{version}")
    if successor:
        entries.insert(at + 1, successor)
        entry = entries[at + 1]
        entry.trivia.indent = "\n" if isinstance(entry, Table) else ""
    for line in below:
        entry.add(line)
    edited = document.as_string().replace("\n", "\r\n" if "\r\n" in text else "\n")
    with replacing(patch.series) as draft:
        draft.write_bytes(edited.encode(json.detect_encoding(raw)))


def _narrowed(patch: Patch, bound: str) -> str:
    return ",".join(filter(None, [patch.dali.strip(" ,"), bound]))
