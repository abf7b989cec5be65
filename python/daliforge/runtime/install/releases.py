"""Find a later release of the shim on the index, and read which variants it has."""

import json
import math
import re
from pathlib import Path

from ..contract.documents import from_document
from ..contract.errors import DaliforgeError
from ..contract.matrix import FORMAT, Matrix
from ..contract.versions import numbers
from ..diagnose.fixes import shim_command
from .archives import member, opened
from .index_client import Index, Link

VERSION = r"(?:(\d+)!)?([\d.]*\d)(?:(a|b|rc)(\d+))?(?:\.post(\d+))?(?:\.dev(\d+))?"


def later_shim(matrix: Matrix, index: Index) -> Link | None:
    """The latest one that is not yanked. A pre-release counts only if this shim is one too."""
    links = [
        link
        for link in index.links(matrix.name) or ()
        if link.yanked is None
        and (link.name.platform, link.name.label) == ("any", "")
        and version_order(link.name.version) > version_order(matrix.version)
        and (_is_early(matrix.version) or not _is_early(link.name.version))
    ]
    links.sort(key=lambda link: (version_order(link.name.version), numbers(link.name.build)))
    return links[-1] if links else None


def version_order(version: str) -> tuple[object, ...]:
    """PEP 440's order, for the normal form that wheels' names have. Other texts come first."""
    found = re.fullmatch(VERSION, version.partition("+")[0])
    if not found:
        return ()
    epoch, release, phase, number, post, dev = found.groups()
    return (
        int(epoch or 0),
        numbers(re.sub(r"(\.0)+$", "", release)),
        phase or ("" if dev and not post else "z"),
        int(number or 0),
        int(post or -1),
        int(dev) if dev else math.inf,
    )


def _is_early(version: str) -> bool:
    return bool(re.search("a|b|rc|dev", version.partition("+")[0]))


def matrix_of(shim: Path, installed: Matrix) -> Matrix:
    with opened(shim) as archive:
        text = member(archive, rf"{installed.package.replace('.', '/')}/_runtime/matrix\.json")
    try:
        return from_document(Matrix, json.loads(text or "{}"), FORMAT)
    except ValueError as error:
        command = shim_command(installed.package, "install")
        raise DaliforgeError(
            f"This shim cannot read the variants of {shim.name}: {error}.",
            f"Install that release with pip or uv, and then run: {command}",
        ) from None
