"""conda-forge environments in the cache. py-rattler makes them, without conda or root."""

import asyncio
import base64
import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import unquote_to_bytes, urlsplit

from daliforge.errors import DaliforgeError, UsageError
from daliforge.project.values import processor
from daliforge.runtime.contract.manifest import ToolchainPackage
from daliforge.runtime.install.addresses import checked_url
from daliforge.support.files import ensure_folder, hold, key_of, locked
from daliforge.support.network import network_for
from daliforge.support.passwords import without_login_or_token
from daliforge.support.paths import cache_root
from daliforge.support.process import redacted
from daliforge.toolchain.base import pins

PACKAGE_LIST = "daliforge-packages.json"
LICENSES = "daliforge-licenses"
DALI_GLIBC = "2.28"
"""The glibc that DALI's own wheels need. A package that needs a later one is not chosen."""


class UnsolvableError(DaliforgeError):
    """The channel has no packages that meet the request."""


@dataclass(frozen=True)
class Environment:
    prefix: Path
    packages: tuple[ToolchainPackage, ...]
    """The packages that the pins name. Their dependencies do not affect a wheel."""


def subdir(cpu: str | None = None) -> str:
    """conda's name for Linux on `cpu`, which in this module defaults to the machine's own."""
    cpu = cpu or processor()
    return "linux-64" if cpu == "x86_64" else f"linux-{cpu}"


def prefix_of(name: str, specs: Sequence[str] | None = None) -> Path:
    """Where the environment is, or will be."""
    return cache_root() / "toolchains" / f"{name}-{key_of(_specs(name, specs))[:8]}"


def environment(
    name: str,
    log: TextIO | None = None,
    *,
    specs: Sequence[str] | None = None,
    adjust: Callable[[Path], object] | None = None,
    cpu: str | None = None,
) -> Environment:
    """The environment `name` of pins.toml (or of `specs`). `adjust` runs once, on a new one."""
    folder_name = name if subdir(cpu) == subdir() else f"{name}-{cpu}"

    def fill(prefix: Path) -> None:
        if log:
            print(f"Installing {name} from conda-forge into {prefix}", file=log, flush=True)
        hashes = pins()["conda-sha256"].get(name) if subdir(cpu) == "linux-64" else None
        alone = pins()["conda-alone"].get(name, ())
        versions = install(name, _specs(name, specs), prefix, alone=alone, hashes=hashes, cpu=cpu)
        (prefix / PACKAGE_LIST).write_text(json.dumps(versions))
        _drop_rpath(prefix)
        if adjust:
            adjust(prefix)

    prefix = ensure_folder(prefix_of(folder_name, _specs(name, specs)), fill)
    versions = json.loads((prefix / PACKAGE_LIST).read_text())
    return Environment(
        prefix, tuple(ToolchainPackage(one, at, "conda-forge") for one, at in versions)
    )


def installed(prefix: Path) -> list[dict[str, Any]]:
    """conda's record of each package in `prefix`."""
    return [json.loads(path.read_bytes()) for path in sorted(prefix.glob("conda-meta/*.json"))]


def solve(
    what: str, specs: Sequence[str], glibc: str | None = None, cpu: str | None = None
) -> list[Any]:
    """The records of `specs` and all that they need, on this machine or on one with `glibc`."""
    import rattler

    system: list[Any] = [one.into_generic() for one in rattler.VirtualPackage.detect()]
    if subdir(cpu) != subdir():
        glibc = DALI_GLIBC
    if glibc:  # Assume no GPU, so that every machine gets the same solution.
        versions = {"__glibc": glibc, "__linux": "4.18", "__unix": "0"}
        build = rattler.BuildString("0")
        system = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), build
            )
            for name, version in versions.items()
        ]
    channel, client = _channel()
    with _store(what) as store:
        gateway = rattler.Gateway(cache_dir=store / "repodata", client=client)
        subdirs = [rattler.Subdir(one) for one in (subdir(cpu), "noarch")]
        return asyncio.run(
            rattler.solve([channel], specs, gateway, subdirs, virtual_packages=system)
        )


def install(
    what: str,
    specs: Sequence[str],
    prefix: Path,
    *,
    alone: Collection[str] = (),
    hashes: Mapping[str, str] | None = None,
    cpu: str | None = None,
) -> list[tuple[str, str]]:
    """Install `specs`, and return the name and version of each package that they name.

    The packages in `alone` come without their dependencies. `hashes` has packages' sha256.
    """
    import rattler

    exact = [*specs, *(f"{name}[sha256={sha256}]" for name, sha256 in (hashes or {}).items())]
    whole = [spec for spec in exact if name_of(spec) not in alone]
    chosen = solve(what, whole, cpu=cpu) if whole else []
    if bare := [spec for spec in exact if name_of(spec) in alone]:
        chosen += [one for one in solve(what, bare, cpu=cpu) if one.name.normalized in alone]
    _, client = _channel()
    asked = {name_of(spec) for spec in specs}
    named = [record for record in chosen if record.name.normalized in asked]
    with _store(what) as store:
        # The store names a package without its processor, so each processor has its own.
        folder = store / ("packages" if subdir(cpu) == subdir() else f"packages-{cpu}")
        asyncio.run(rattler.install(chosen, prefix, folder, show_progress=False, client=client))
        # Bundled libraries need their licences, also after the store has been pruned.
        for record in installed(prefix):
            if (licenses := Path(record["extracted_package_dir"], "info", "licenses")).is_dir():
                shutil.copytree(licenses, prefix / LICENSES / record["name"])
    return sorted((record.name.normalized, str(record.version)) for record in named)


def name_of(spec: str) -> str:
    """`yaml-cpp` for `yaml-cpp >=0.8`."""
    return re.split(r"[^\w.-]", spec.rpartition("::")[2].strip(), maxsplit=1)[0].lower()


def _specs(name: str, specs: Sequence[str] | None) -> list[str]:
    return [spec.format(subdir=subdir()) for spec in specs or pins()["conda"][name]]


def _channel() -> tuple[str, Any]:
    """The channel without its login, as rattler writes it to files, and a client that adds that."""
    from rattler.networking import AddHeadersMiddleware, Client, MirrorMiddleware

    given = os.environ.get("DALIFORGE_CONDA_CHANNEL", "").strip() or "conda-forge"
    if not given.startswith(("http://", "https://")):
        return given, None
    try:
        url = urlsplit(checked_url(given))
    except UsageError as error:
        raise UsageError("DALIFORGE_CONDA_CHANNEL is a malformed URL.", error.fix) from None
    if (channel := without_login_or_token(given)) == given:
        return given, None
    login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
    headers = {"Authorization": f"Basic {base64.b64encode(login).decode()}"}
    with_token = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
    steps: list[Any] = [
        MirrorMiddleware({channel.rstrip("/") + "/": [with_token.rstrip("/") + "/"]}),
        AddHeadersMiddleware(
            lambda host, _: headers if url.username and host == url.hostname else None
        ),
    ]
    return channel, Client(steps)


@contextmanager
def _store(what: str) -> Iterator[Path]:
    """The folder of downloaded packages, for one thread at a time."""
    from rattler.exceptions import InvalidMatchSpecError, SolverError

    network_for(f"{what} from conda-forge")
    store = cache_root() / "conda"
    hold(store)
    try:
        with locked(store):
            yield store
    except Exception as error:  # rattler's errors have no common base class
        unsolvable = isinstance(error, (SolverError, InvalidMatchSpecError))
        raise (UnsolvableError if unsolvable else DaliforgeError)(
            f"Could not install {what} from conda-forge: {redacted(str(error)).strip()}",
            "Check the network and the disk, or name a mirror in DALIFORGE_CONDA_CHANNEL.",
        ) from error


def _drop_rpath(prefix: Path) -> None:
    """Stop conda's gcc from adding its own folder to the RPATH of everything that it links."""
    option = re.compile(rf"-rpath(?:-link)? {re.escape(str(prefix))}/lib\b")
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        text = option.sub("", specs.read_text(encoding="utf-8"))
        specs.unlink()  # it may be a hard link into the package store
        specs.write_text(text, encoding="utf-8")
