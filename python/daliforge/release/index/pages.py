"""The pages of a static index: PEP 503 HTML, and PEP 691 JSON, which is also its own record."""

import json
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from daliforge.errors import UsageError
from daliforge.release.wheels import Entry
from daliforge.support.files import replacing
from daliforge.support.toml import check_format

FORMAT = 1
API_VERSION = "1.1"
# Keys of our own must start with an underscore (PEP 700).
META = {"api-version": API_VERSION, "_format": FORMAT}
GENERATOR = '<meta name="generator" content="daliforge">'


def write_project(folder: Path, entries: Iterable[Entry]) -> None:
    ordered = sorted(entries, key=lambda entry: entry.filename)
    document = {
        "name": folder.name,
        "versions": list(dict.fromkeys(entry.version for entry in ordered)),
        "files": [_file(entry) for entry in ordered],
    }
    _write(folder, document, f"Links for {folder.name}", [_anchor(entry) for entry in ordered])


def write_root(folder: Path, projects: Sequence[str]) -> None:
    anchors = [f'<a href="{quote(name)}/">{escape(name)}</a>' for name in projects]
    _write(folder, {"projects": [{"name": name} for name in projects]}, "Simple index", anchors)


def read_project(folder: Path) -> list[Entry]:
    """What the project's page lists, without opening a wheel."""
    check_ours(folder)
    path = folder / "index.json"
    if not path.exists():
        return []
    try:
        document = json.loads(path.read_bytes())
        check_format({"format": document["meta"]["_format"]}, FORMAT, path)
        return [_entry(file) for file in document["files"]]
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(
            f"{path} is damaged ({error!r}).", "Delete it; it is then rebuilt from the wheels."
        ) from None


def is_ours(folder: Path) -> bool:
    page = folder / "index.html"
    return page.is_file() and GENERATOR.encode() in page.read_bytes()


def check_ours(folder: Path) -> None:
    """Rewriting another tool's page would drop its links."""
    page = folder / "index.html"
    if page.exists() and not is_ours(folder):
        raise UsageError(f"daliforge did not write {page}.", "Choose another folder for --out.")


def _file(entry: Entry) -> dict[str, Any]:
    file = {
        "filename": entry.filename,
        "url": quote(entry.filename),
        "hashes": {"sha256": entry.sha256},
        "size": entry.size,
        "requires-python": entry.requires_python,
        "core-metadata": {"sha256": entry.metadata_sha256},
        "_maker": entry.maker,
    }
    return {key: value for key, value in file.items() if value is not None}


def _entry(file: dict[str, Any]) -> Entry:
    return Entry(
        filename=file["filename"],
        sha256=file["hashes"]["sha256"],
        size=file["size"],
        requires_python=file.get("requires-python"),
        metadata_sha256=file["core-metadata"]["sha256"],
        maker=file.get("_maker"),
    )


def _anchor(entry: Entry) -> str:
    attributes = {
        "href": f"{quote(entry.filename)}#sha256={entry.sha256}",
        "data-requires-python": entry.requires_python,
        "data-core-metadata": f"sha256={entry.metadata_sha256}",
        "data-dist-info-metadata": f"sha256={entry.metadata_sha256}",  # Its name before PEP 714.
    }
    pairs = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {pairs}>{escape(entry.filename)}</a>"


def _write(folder: Path, document: dict[str, Any], title: str, anchors: Sequence[str]) -> None:
    html = [
        "<!DOCTYPE html>",
        '<html lang="en"><head><meta charset="utf-8">',
        f'<meta name="pypi:repository-version" content="{API_VERSION}">{GENERATOR}',
        f"<title>{escape(title)}</title></head><body>",
        *(f"{anchor}<br>" for anchor in anchors),
        "</body></html>",
    ]
    pages = {"index.json": json.dumps({"meta": META, **document}), "index.html": "\n".join(html)}
    for name, text in pages.items():
        content = f"{text}\n".encode()
        if not (folder / name).exists() or (folder / name).read_bytes() != content:
            with replacing(folder / name) as draft:
                draft.write_bytes(content)
