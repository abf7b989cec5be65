"""conda-forge environments in the cache, made with py-rattler: no conda install, no root."""

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from daliforge.errors import DaliforgeError
from daliforge.project.values import processor
from daliforge.support.files import ensure_folder, key_of, locked
from daliforge.support.paths import cache_root
from daliforge.toolchain.base import Package, pins

PACKAGE_LIST = "daliforge-packages.json"


@dataclass(frozen=True)
class Environment:
    prefix: Path
    packages: tuple[Package, ...]
    """The packages that the pins name. What else the solver added does not reach a wheel."""


def subdir() -> str:
    return "linux-64" if processor() == "x86_64" else f"linux-{processor()}"


def prefix_of(name: str, specs: Sequence[str] | None = None) -> Path:
    """Where the environment is, or will be."""
    return cache_root() / "toolchains" / f"{name}-{key_of(_specs(name, specs))[:8]}"


def environment(
    name: str,
    log: TextIO | None = None,
    *,
    specs: Sequence[str] | None = None,
    adjust: Callable[[Path], object] | None = None,
) -> Environment:
    """The environment `name` of pins.toml (or of `specs`). `adjust` runs once, on a new one."""

    def fill(prefix: Path) -> None:
        if log:
            print(f"Installing {name} from conda-forge into {prefix}", file=log, flush=True)
        versions = _install(name, _specs(name, specs), prefix)
        (prefix / PACKAGE_LIST).write_text(json.dumps(versions))
        _drop_rpath(prefix)
        if adjust:
            adjust(prefix)

    prefix = ensure_folder(prefix_of(name, specs), fill)
    versions = json.loads((prefix / PACKAGE_LIST).read_text())
    return Environment(prefix, tuple(Package(one, at, "conda-forge") for one, at in versions))


def _specs(name: str, specs: Sequence[str] | None) -> list[str]:
    return [spec.format(subdir=subdir()) for spec in specs or pins()["conda"][name]]


def _install(name: str, specs: Sequence[str], prefix: Path) -> list[tuple[str, str]]:
    import asyncio

    import rattler

    channel = os.environ.get("DALIFORGE_CONDA_CHANNEL") or "conda-forge"
    store = cache_root() / "conda"

    async def solve_and_install() -> list[rattler.RepoDataRecord]:
        records = await rattler.solve(
            [channel],
            specs,
            gateway=rattler.Gateway(cache_dir=store / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=store / "packages", show_progress=False)
        return records

    try:
        with locked(store):
            records = asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors have no common base class
        raise DaliforgeError(
            f"Could not install {name} from conda-forge: {str(error).strip()}",
            "Check the network and the disk, or name a mirror in DALIFORGE_CONDA_CHANNEL.",
        ) from error
    names = [rattler.MatchSpec(spec).name for spec in specs]
    asked = {matcher.normalized for matcher in names if matcher}
    return sorted(
        (record.name.normalized, str(record.version))
        for record in records
        if record.name.normalized in asked
    )


def _drop_rpath(prefix: Path) -> None:
    """conda's gcc writes its own folder into all that it links, which a wheel must not name."""
    option = re.compile(rf"-rpath(?:-link)? {re.escape(str(prefix))}/lib\b")
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        text = option.sub("", specs.read_text(encoding="utf-8"))
        specs.unlink()  # it may be a hard link into the package store
        specs.write_text(text, encoding="utf-8")
