"""Read one package index (PEP 503 or 691), or a folder of wheels, and nothing beyond it."""

import functools
import io
import json
from collections.abc import Callable
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urldefrag, urljoin, urlsplit

from ..contract.errors import DaliforgeError
from ..contract.versions import canonical
from ..contract.wheel_name import WheelName
from ..contract.wheel_writer import file_sha256
from .addresses import checked_url, local_path, shown
from .pip_session import pip_session
from .transfer import Answer, transfer

PASSWORDS = (
    "Put the user name and password in ~/.netrc or pip's keyring, or as user:password@ in "
    "DALIFORGE_INDEX_URL."
)


class RefusedError(DaliforgeError):
    """The index did not accept the user's name and password."""

    def __init__(self, url: str, status: int, *, had_login: bool) -> None:
        what = "refused the user name or password" if had_login else "needs a password"
        super().__init__(f"{url} {what} (HTTP {status}).", PASSWORDS)
        self.status = status


class Link(NamedTuple):
    """A wheel on an index."""

    url: str
    sha256: str | None = None
    yanked: str | None = None
    """The reason for which it was yanked, which may be empty. None if it was not."""

    @property
    def filename(self) -> str:
        return unquote(urlsplit(self.url).path).rpartition("/")[2]

    @property
    def name(self) -> WheelName:
        return WheelName.parse(self.filename)


class Index:
    """`url` never has a password, so it can be shown. `full_url` is as the user gave it.

    `connect` makes the `requests.Session` for `full_url`, when the first request is due.
    """

    def __init__(self, url: str, connect: Callable[[str], Any] = pip_session) -> None:
        self.full_url, self._connect = checked_url(url), connect
        parts = urlsplit(self.full_url)
        path = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}/"
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        self.login = (user, password) if user else None
        self.absences: dict[str, Answer] = {}
        """What the server answered for each project of which it listed no wheel."""

    @property
    def folder(self) -> Path | None:
        return local_path(self.url)

    @functools.cached_property
    def _session(self) -> Any:
        return self._connect(self.full_url)

    def links(self, project: str) -> list[Link] | None:
        """The project's wheels. None if the index has none."""
        page = f"{self.url}{canonical(project)}/"
        try:
            links = _in_folder(self.folder, page) if self.folder else self._listed(project, page)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"{page} is not a package index: {error}."
            raise DaliforgeError(cause, "Check the URL.") from None
        wheels = (link for link in links if link.name.version)
        return [link for link in wheels if link.name.project == canonical(project)] or None

    def why_absent(self, project: str) -> str:
        """A remark in brackets on why the project has no wheels, or an empty string."""
        answer = self.absences.get(project)
        if answer is None:
            return ""
        if answer.status == 200:
            return f" ({shown(answer.url)} is a page without wheels, such as a sign-in page)"
        if answer.status < 400:
            return f" (it redirects to {shown(answer.url)}, another index or a sign-in page)"
        return f" (HTTP {answer.status})"

    def refusal(self, status: int) -> RefusedError:
        known = getattr(self._session.auth, "passwords", None)
        return RefusedError(self.url, status, had_login=bool(self.login or known))

    def fetch(self, link: Link, folder: Path) -> tuple[Path, str]:
        """The wheel and its hash, checked against the page's. A local file stays where it is."""
        path = (self.folder and local_path(link.url)) or self._download(link, folder)
        sha256 = file_sha256(path)
        if link.sha256 not in (None, sha256):
            raise DaliforgeError(
                f"{link.filename} has sha256 {sha256}, but {self.url} lists {link.sha256}.",
                "Run again. If this happens again, the file on the index is damaged.",
            )
        return path, sha256

    def _listed(self, project: str, page: str) -> list[Link]:
        body = io.BytesIO()
        # Some servers redirect to a public index for what they lack, which counts as not found.
        answer = transfer(self._session, page, body, home=self.url)
        # S3 and CloudFront answer 403 for a page that does not exist.
        if answer.status >= 400 and answer.status not in (403, 404):
            raise self._failure(answer)
        text = body.getvalue().decode(errors="replace") if answer.status == 200 else ""
        links = parse_page(text, answer.url)
        if not any(link.name.version for link in links):
            self.absences[project] = answer
        return links

    def _download(self, link: Link, folder: Path) -> Path:
        path = folder / link.filename
        with path.open("w+b") as target:
            answer = transfer(self._session, link.url, target)
            target.seek(0)
            is_page = answer.is_html and target.read(2) != b"PK"
        if answer.status != 200:
            raise self._failure(answer)
        if is_page:
            raise DaliforgeError(
                f"In place of {link.filename}, the server sent the web page {shown(answer.url)}, "
                "which may be a sign-in page.",
                f"Installers need a user name and a password or token. {PASSWORDS}",
            )
        return path

    def _failure(self, answer: Answer) -> DaliforgeError:
        if answer.status == 401:
            return self.refusal(answer.status)
        cause = f"{shown(answer.url)} answered HTTP {answer.status}."
        return DaliforgeError(cause, "Check the URL, the server and your rights on it.")


class _Anchors(HTMLParser):
    def __init__(self, base: str) -> None:
        super().__init__()
        self.base = base
        self.links: list[Link] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        if tag == "base":
            self.base = urljoin(self.base, attributes.get("href"))
        elif tag == "a":
            url, fragment = urldefrag(urljoin(self.base, attributes.get("href")))
            sha256 = fragment.removeprefix("sha256=") if fragment.startswith("sha256=") else None
            self.links.append(Link(url, sha256, attributes.get("data-yanked")))


def parse_page(text: str, url: str) -> list[Link]:
    if text.lstrip().startswith("{"):
        return [
            Link(urljoin(url, file["url"]), file["hashes"].get("sha256"), yank_reason(file))
            for file in json.loads(text)["files"]
        ]
    anchors = _Anchors(url)
    anchors.feed(text)
    return anchors.links


def yank_reason(file: dict[str, Any]) -> str | None:
    """The yank reason of a file on a PEP 691 page, whose `yanked` is a reason or a boolean."""
    yanked = file.get("yanked")
    return "" if yanked is True else str(yanked) if yanked else None


def _in_folder(folder: Path, page: str) -> list[Link]:
    if not folder.is_dir():
        state = "is not a folder" if folder.exists() else "does not exist"
        raise DaliforgeError(f"The index {folder} {state}.", "Name a folder of wheels, or a URL.")
    project = local_path(page) or folder
    if (project / "index.html").is_file():
        return parse_page((project / "index.html").read_text("utf-8", "replace"), page)
    return [Link(path.as_uri()) for path in sorted(folder.glob("*.whl"))]
