"""The pages of a static index: PEP 503 HTML, and PEP 691 JSON, which is also our record of it."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from daliforge.errors import UsageError
from daliforge.release.index.permissions import writing
from daliforge.release.wheels import ListedWheel
from daliforge.runtime.install.index_client import parse_page, yank_reason
from daliforge.support.toml import check_format
from daliforge.wheel.variants import listings

FORMAT = 1
API_VERSION = "1.1"
# Keys of our own must start with an underscore (PEP 700).
META = {"api-version": API_VERSION, "_format": FORMAT}
GENERATOR = '<meta name="generator" content="daliforge">'


class Page(NamedTuple):
    entries: list[ListedWheel]
    removed: list[ListedWheel]
    """Files that were deleted. Their names stay reserved for the same content."""


def write_project(
    folder: Path, entries: Iterable[ListedWheel], removed: Sequence[ListedWheel] = ()
) -> None:
    ordered = sorted(entries, key=lambda entry: entry.filename)
    files, anchors = list(map(_file, ordered)), list(map(_anchor, ordered))
    wheels = (folder / entry.filename for entry in ordered)
    for name, content in listings(filter(Path.exists, wheels)).items():
        _update(folder / name, content)
        hashes = {"sha256": hashlib.sha256(content).hexdigest()}
        files.append({"filename": name, "url": quote(name), "hashes": hashes, "size": len(content)})
        anchors.append(f'<a href="{quote(name)}">{escape(name)}</a>')
    document = {
        "name": folder.name,
        "versions": list(dict.fromkeys(entry.version for entry in ordered)),
        "files": files,
        **({"_removed": [_file(entry) for entry in removed]} if removed else {}),
    }
    _write(folder, document, f"Links for {folder.name}", anchors)


def write_root(folder: Path, projects: Sequence[str]) -> None:
    anchors = [f'<a href="{quote(name)}/">{escape(name)}</a>' for name in projects]
    _write(folder, {"projects": [{"name": name} for name in projects]}, "Simple index", anchors)


def read_project(folder: Path) -> Page:
    """What the project's pages list, without opening a wheel. A yank on either page counts."""
    check_ours(folder)
    path = folder / "index.json"
    if not path.exists():
        return Page([], [])
    try:
        document = json.loads(path.read_bytes())
        check_format({"format": document["meta"]["_format"]}, FORMAT, path)
        page = Page(_entries(document["files"]), _entries(document.get("_removed", ())))
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(
            f"{path} is damaged ({error!r}).", "Delete it; it is then rebuilt from the wheels."
        ) from None
    yanks = html_yanks(folder)
    entries = [replace(one, yanked=yanks.get(one.filename, one.yanked)) for one in page.entries]
    return page._replace(entries=entries)


def html_yanks(folder: Path) -> dict[str, str]:
    """The reasons on the HTML page, where someone may have written them by hand."""
    page = folder / "index.html"
    text = page.read_text("utf-8", "replace") if page.exists() else ""
    links = parse_page(text, "") if "data-yanked" in text.lower() else ()
    return {link.filename: link.yanked for link in links if link.yanked is not None}


def is_ours(folder: Path) -> bool:
    page = folder / "index.html"
    return page.is_file() and GENERATOR.encode() in page.read_bytes()


def check_ours(folder: Path) -> None:
    """Rewriting another tool's page would drop its links."""
    page = folder / "index.html"
    if page.exists() and not is_ours(folder):
        raise UsageError(f"daliforge did not write {page}.", "Choose another folder for --out.")


def _file(entry: ListedWheel) -> dict[str, Any]:
    file = {
        "filename": entry.filename,
        "url": quote(entry.filename),
        "hashes": {"sha256": entry.sha256},
        "size": entry.size,
        "requires-python": entry.requires_python,
        "core-metadata": {"sha256": entry.metadata_sha256},
        "yanked": entry.yanked or (True if entry.yanked == "" else None),
        "_maker": entry.maker,
    }
    return {key: value for key, value in file.items() if value is not None}


def _entries(files: Iterable[dict[str, Any]]) -> list[ListedWheel]:
    return [_entry(file) for file in files if not file["filename"].endswith("-variants.json")]


def _entry(file: dict[str, Any]) -> ListedWheel:
    return ListedWheel(
        filename=file["filename"],
        sha256=file["hashes"]["sha256"],
        size=file["size"],
        requires_python=file.get("requires-python"),
        metadata_sha256=file["core-metadata"]["sha256"],
        maker=file.get("_maker"),
        yanked=yank_reason(file),
    )


def _anchor(entry: ListedWheel) -> str:
    attributes = {
        "href": f"{quote(entry.filename)}#sha256={entry.sha256}",
        "data-requires-python": entry.requires_python,
        "data-core-metadata": f"sha256={entry.metadata_sha256}",
        "data-dist-info-metadata": f"sha256={entry.metadata_sha256}",  # Its name before PEP 714.
        "data-yanked": entry.yanked,
    }
    given = {name: value for name, value in attributes.items() if value is not None}
    pairs = " ".join(f'{name}="{escape(value)}"' for name, value in given.items())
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
        _update(folder / name, f"{text}\n".encode())


def _update(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        with writing(path) as draft:
            draft.write_bytes(content)
