"""Read an untrusted wheel. One that cannot be unpacked safely is refused when it is opened."""

import csv
import email.parser
import hashlib
import io
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import Message
from functools import cached_property
from pathlib import Path, PurePosixPath

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion

from daliforge.errors import DaliforgeError, UsageError
from daliforge.runtime.contract.wheel_name import WheelName
from daliforge.runtime.contract.wheel_writer import record_hash

MAX_MEMBERS = 100_000
MAX_BYTES = 8 << 30
MAX_RATIO = 100
"""How many times its own size a wheel may unpack to, once that is over `RATIO_FROM`."""
RATIO_FROM = 64 << 20
MAX_TEXT_BYTES = 16 << 20
"""The largest METADATA, RECORD or manifest."""
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError)


class BadWheelError(DaliforgeError):
    """A file is not a wheel, is damaged, or is unsafe to unpack."""

    def __init__(self, wheel: Path, reason: str) -> None:
        super().__init__(f"{wheel.name}: {reason}", "Build or download it again.")
        self.reason = reason


class Wheel:
    """An open wheel whose table of contents has been checked. Use it in a `with` block."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise UsageError(f"{path} is not a file.", "Name a wheel.")
        self.path = path
        label = WheelName.parse(path.name).label
        plain = path.name.replace(f"-{label}.whl", ".whl") if label else path.name
        try:
            self.name, self.version, _, self.tags = parse_wheel_filename(plain)
        except (InvalidWheelFilename, InvalidVersion):
            raise BadWheelError(path, "the name is not NAME-VERSION-TAGS.whl.") from None
        with self._damage_reported("the archive"):
            self._zip = zipfile.ZipFile(path)
        try:
            self.members = self._checked_members()
            self.dist_info = self._find_dist_info()
        except BadWheelError:
            self._zip.close()
            raise

    def __enter__(self) -> "Wheel":
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    def blocks(self, name: str) -> Iterator[bytes]:
        with self._damage_reported(name), self._zip.open(self.members[name]) as member:
            while block := member.read(1 << 20):
                yield block

    def text(self, name: str) -> str:
        if name not in self.members:
            raise BadWheelError(self.path, f"{name} is missing.")
        if self.members[name].file_size > MAX_TEXT_BYTES:
            raise BadWheelError(self.path, f"{name} is over {MAX_TEXT_BYTES >> 20} MiB.")
        return b"".join(self.blocks(name)).decode(errors="replace")

    def headers(self, name: str) -> Message:
        """METADATA or WHEEL."""
        return email.parser.HeaderParser().parsestr(self.text(f"{self.dist_info}/{name}"))

    @cached_property
    def record(self) -> dict[str, str]:
        """The hash that RECORD gives for each file, such as `sha256=...`."""
        rows = csv.reader(io.StringIO(self.text(f"{self.dist_info}/RECORD"), newline=""))
        try:
            return {row[0]: row[1] for row in rows if len(row) > 1 and not row[0].endswith("/")}
        except csv.Error as error:
            raise BadWheelError(self.path, f"RECORD cannot be read ({error}).") from None

    def extract(self, name: str, target: Path) -> bool:
        """Write a member to `target`, and return whether it matches its hash in RECORD."""
        recorded = self.record.get(name, "")
        algorithm = recorded.partition("=")[0]
        digest = hashlib.new(algorithm if algorithm in ("sha384", "sha512") else "sha256")
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            for block in self.blocks(name):
                digest.update(block)
                file.write(block)
        target.chmod(0o755 if self.members[name].external_attr >> 16 & 0o111 else 0o644)
        if name in (f"{self.dist_info}/RECORD{suffix}" for suffix in ("", ".jws", ".p7s")):
            return True
        return record_hash(digest.digest(), digest.name) == recorded

    @contextmanager
    def _damage_reported(self, what: str) -> Iterator[None]:
        try:
            yield
        except (*ZIP_ERRORS, OSError) as error:
            if isinstance(error, PermissionError):
                raise
            raise BadWheelError(self.path, f"{what} is cut off or damaged ({error}).") from None

    def _checked_members(self) -> dict[str, zipfile.ZipInfo]:
        entries = self._zip.infolist()
        if len(entries) > MAX_MEMBERS:
            raise BadWheelError(self.path, f"it has more than {MAX_MEMBERS:,} files.")
        total = sum(entry.file_size for entry in entries)
        if total > min(MAX_BYTES, max(RATIO_FROM, MAX_RATIO * self.path.stat().st_size)):
            raise BadWheelError(
                self.path,
                f"it would unpack to {total >> 20:,} MiB; the limit is {MAX_RATIO} times its own "
                f"size, and {MAX_BYTES >> 30} GiB.",
            )
        members: dict[str, zipfile.ZipInfo] = {}
        for entry in entries:
            if fault := "occurs twice" if entry.filename in members else _fault(entry):
                raise BadWheelError(self.path, f"{entry.filename[:200]!r} {fault}.")
            if not entry.is_dir():
                members[entry.filename] = entry
        folders = {str(parent) for name in members for parent in PurePosixPath(name).parents}
        for name in sorted(folders & members.keys()):
            raise BadWheelError(self.path, f"{name!r} is both a file and a folder.")
        return members

    def _find_dist_info(self) -> str:
        tops = {name.partition("/")[0] for name in self.members if "/" in name}
        found = [top for top in tops if top.endswith(".dist-info")]
        if len(found) != 1:
            raise BadWheelError(self.path, f"it has {len(found)} .dist-info folders, not one.")
        return found[0]


def _fault(entry: zipfile.ZipInfo) -> str | None:
    parts = entry.filename.removesuffix("/").split("/")
    if {"", ".", ".."} & set(parts) or "\\" in entry.filename or parts[0].endswith(":"):
        return "leaves the archive, or is not a plain path"
    if len(entry.filename) > 1024 or any(len(part.encode()) > 255 for part in parts):
        return "is too long"
    if stat.S_ISLNK(entry.external_attr >> 16):
        return "is a symbolic link"
    if entry.flag_bits & 1:
        return "is encrypted"
    # Only for these does zipfile bound what one read expands to.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "is compressed with a method other than deflate"
    return None
