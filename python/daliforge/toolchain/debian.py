"""Unpack a pinned Debian package into a folder, without root and without dpkg."""

import io
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import TextIO
from urllib.parse import unquote, urlsplit

from daliforge.errors import DaliforgeError
from daliforge.support.files import file_sha256
from daliforge.support.network import network_for
from daliforge.support.process import redacted, run

MIRROR_VARIABLE = "DALIFORGE_DEBIAN_MIRROR"
APT_HELPER = Path("/usr/lib/apt/apt-helper")
DEBIAN_SUITE = re.compile(r"buster|bullseye|bookworm|trixie|forky|sid|(old|un)?stable|testing")


def mirrors(named: str | None) -> list[str]:
    """The mirror that the user named, or those in the machine's apt settings."""
    if named := named or os.environ.get(MIRROR_VARIABLE):
        return [named if "://" in named else Path(named).absolute().as_uri()]
    if not shutil.which("apt-get"):
        return []
    fields = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    # `run` is not used here, because it would redact the credentials that a source may need.
    command = ["apt-get", "indextargets", "--no-release-info", "--format", fields]
    listing = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    sources = [line.split() for line in listing.splitlines()]
    found = (
        source[0]
        for source in sources
        if len(source) == 3 and DEBIAN_SUITE.fullmatch(source[1]) and source[2] == "main"
    )
    return list(dict.fromkeys(found))


def unpack(path: str, sha256: str, folder: Path, log: TextIO | None = None) -> None:
    """Download the package at `path` under a Debian mirror, verify it and unpack it."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        package = Path(scratch) / "package.deb"
        _download(path, sha256, package, log)
        with tarfile.open(fileobj=io.BytesIO(_data_member(package)), mode="r|*") as archive:
            archive.extraction_filter = lambda member, _: member  # its hash is pinned
            for member in archive:
                # An absolute link would point into this machine's own /usr or /etc.
                if not (member.issym() and member.linkname.startswith("/")):
                    archive.extract(member, folder, set_attrs=member.isfile())


def _download(path: str, sha256: str, target: Path, log: TextIO | None) -> None:
    failures = []
    for mirror in mirrors(network_for(f"Debian's {Path(path).name}").debian_mirror):
        try:
            _get(f"{mirror.rstrip('/')}/{path}", target, log)
        except (DaliforgeError, OSError) as error:
            failures.append(redacted(str(error)))
            continue
        if (found := file_sha256(target)) == sha256:
            return
        failures.append(f"the download has sha256 {found}, but the pin is {sha256}")
        target.unlink()
    reason = "; ".join(failures) or "this machine's apt settings name no Debian mirror"
    raise DaliforgeError(
        f"Could not get Debian's {Path(path).name}: {reason}.",
        f"Name a Debian mirror with --debian-mirror or {MIRROR_VARIABLE}.",
    )


def _get(url: str, target: Path, log: TextIO | None) -> None:
    parts = urlsplit(url)
    if parts.scheme == "file":
        shutil.copyfile(unquote(parts.path), target)
    elif APT_HELPER.exists() and not parts.password:
        # apt's own downloader knows the machine's proxies, credentials and mirror lists.
        run([APT_HELPER, "-o", "APT::Sandbox::User=root", "download-file", url, target], log=log)
    else:
        import requests

        with requests.get(url, stream=True, timeout=120) as answer, target.open("wb") as file:
            answer.raise_for_status()
            file.writelines(answer.iter_content(1 << 20))


def _data_member(package: Path) -> bytes:
    """The `data.tar.*` member of a Debian package, which is an `ar` archive."""
    with package.open("rb") as file:
        file.seek(len(b"!<arch>\n"))
        while header := file.read(60):
            size = int(header[48:58])
            if header.startswith(b"data.tar"):
                return file.read(size)
            file.seek(size + size % 2, os.SEEK_CUR)
    raise DaliforgeError(f"{package} is not a Debian package.")
