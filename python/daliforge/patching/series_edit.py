"""Edit a `series.toml` for `patch refresh`, keeping its comments and layout."""

import json
import re
from pathlib import Path
from typing import Any

import tomli_w

from daliforge.errors import UsageError
from daliforge.patching.series import Patch
from daliforge.support.files import replacing
from daliforge.support.toml import read_toml

# An entry starts at its header, and ends with its last line that is neither blank nor a comment.
ENTRY = re.compile(
    r"^[ \t]*\[\[ *patch *\]\].*\n(?:(?:[ \t]*(?:#.*)?\r?\n)*[ \t]*[^\s\[#].*\n)*", re.M
)
RANGE = re.compile(r"""^([ \t]*dali[ \t]*=[ \t]*)("[^"]*"|'[^']*')""", re.M)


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
    wanted, raw = read_toml(patch.series), patch.series.read_bytes()
    encoding, entries = json.detect_encoding(raw), wanted["patch"]
    names = [entry.get("name") or Path(entry.get("diff", "")).stem for entry in entries]
    at = names.index(patch.name.partition("/")[2])
    text = raw.decode(encoding).removesuffix("\n") + "\n"
    line_end = "\r\n" if "\r\n" in text else "\n"
    found = [*ENTRY.finditer(text)][at : at + 1]
    block = found[0][0] if found else ""
    if patch.covers(version):
        releases = entries[at]["dali"] = _narrowed(patch, f"<{version}")
        block, count = RANGE.subn(lambda old: f'{old[1]}"{releases}"', block)
        block += "" if count else f'dali = "{releases}"{line_end}'
    if successor:
        entries.insert(at + 1, successor)
        block += f"\n[[patch]]\n{tomli_w.dumps(successor)}".replace("\n", line_end)
    with replacing(patch.series) as draft:
        edited = text[: found[0].start()] + block + text[found[0].end() :] if found else ""
        draft.write_bytes(edited.encode(encoding))
        if read_toml(draft) != wanted:
            raise UsageError(
                f"Cannot edit the entry of {patch.name} in {patch.series}.",
                "Write it as a [[patch]] table, with one key on each line.",
            )


def _narrowed(patch: Patch, bound: str) -> str:
    return ",".join(filter(None, [patch.dali.strip(" ,"), bound]))
