"""Read one package index (PEP 503 or 691), or a folder of wheels, and nothing beyond it."""

import base64
import contextlib
import hashlib
import http.client
import json
import netrc
import os
import re
import ssl
import urllib.error
import urllib.request
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urldefrag, urljoin, urlsplit

from ..contract.errors import DaliforgeError, UsageError
from ..contract.versions import canonical
from ..contract.wheel_name import WheelName

TIMEOUT = 60
LARGEST_PAGE = 64 << 20
ACCEPT = "text/html, application/vnd.pypi.simple.v1+html, application/vnd.pypi.simple.v1+json;q=0.5"
CERTIFICATE_VARIABLES = ("REQUESTS_CA_BUNDLE", "PIP_CERT", "SSL_CERT_FILE")


class RefusedError(DaliforgeError):
    """The index did not accept the user's name and password."""

    def __init__(self, url: str, status: int, *, had_login: bool) -> None:
        what = "refused the user name or password" if had_login else "needs a password"
        super().__init__(
            f"{url} {what} (HTTP {status}).",
            "Put the right ones in ~/.netrc, or as user:password@ in DALIFORGE_INDEX_URL.",
        )
        self.status = status


class Link(NamedTuple):
    """A wheel on an index."""

    url: str
    sha256: str | None = None
    yanked: bool = False

    @property
    def filename(self) -> str:
        return unquote(urlsplit(self.url).path).rpartition("/")[2]

    @property
    def name(self) -> WheelName:
        return WheelName.parse(self.filename)


class Index:
    """`url` never has a password, so it can be shown. `full_url` is as the user gave it."""

    def __init__(
        self,
        url: str,
        login: tuple[str, str] | None = None,
        certificates: str | None = None,
        client_certificate: str | None = None,
    ) -> None:
        self.full_url = _checked_url(url)
        parts, self._origin = urlsplit(self.full_url), _origin(self.full_url)
        path = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}/"
        given = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
        self.login = login or given or netrc_login(parts.hostname)
        named = (os.environ.get(variable) for variable in CERTIFICATE_VARIABLES)
        self._certificates = certificates or next(filter(None, named), None)
        self._client_certificate = client_certificate or os.environ.get("PIP_CLIENT_CERT")

    @property
    def folder(self) -> Path | None:
        return _local_path(self.url)

    def links(self, project: str) -> list[Link] | None:
        """The project's wheels. None if the index has no page for it."""
        page = f"{self.url}{canonical(project)}/"
        links = _in_folder(self.folder, page) if self.folder else self._fetch_links(page)
        wheels = (link for link in links or () if link.name.version)
        return [link for link in wheels if link.name.project == canonical(project)] or None

    def fetch(self, link: Link, folder: Path) -> tuple[Path, str]:
        """The wheel and its hash, checked against the page's. A local file stays where it is."""
        digest = hashlib.sha256()
        path = self.folder and _local_path(link.url)
        if path:
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        else:
            path = folder / link.filename
            with path.open("wb") as target:
                for block in self._blocks(link.url):
                    digest.update(block)
                    target.write(block)
        if link.sha256 not in (None, digest.hexdigest()):
            raise DaliforgeError(
                f"{link.filename} has sha256 {digest.hexdigest()}, but {self.url} lists "
                f"{link.sha256}.",
                "Run again. If this happens again, the file on the index is damaged.",
            )
        return path, digest.hexdigest()

    def _fetch_links(self, page: str) -> list[Link] | None:
        with self._failures_explained(page):
            try:
                # Some servers redirect to a public index for what they lack. That is a "no".
                response = self._open(page, may_leave=False)
            except urllib.error.HTTPError as error:
                if error.code == 404 or 300 <= error.code < 400:
                    error.close()
                    return None
                raise
            with response:
                text = response.read(LARGEST_PAGE).decode(errors="replace")
                if response.length:
                    raise http.client.IncompleteRead(b"", response.length)
                return _parse_page(text, response.url)

    def _blocks(self, url: str) -> Iterator[bytes]:
        with self._failures_explained(url), self._open(url, may_leave=True) as response:
            while block := response.read(1 << 20):
                yield block
            if response.length:
                raise http.client.IncompleteRead(b"", response.length)

    def _open(self, url: str, *, may_leave: bool) -> Any:
        if urlsplit(url).scheme not in ("http", "https"):
            raise ValueError("a link is not to an http or https address")
        handlers: list[urllib.request.BaseHandler] = [_Login(self._origin, self.login, may_leave)]
        if url.startswith("https"):
            handlers.append(urllib.request.HTTPSHandler(context=self._tls()))
        request = urllib.request.Request(url, headers={"Accept": ACCEPT})
        return urllib.request.build_opener(*handlers).open(request, timeout=TIMEOUT)

    def _tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self._certificates)
            if self._client_certificate:
                context.load_cert_chain(self._client_certificate)
        except OSError as error:
            files = " or ".join(filter(None, [self._certificates, self._client_certificate]))
            raise UsageError(f"Cannot use the certificate in {files}: {error}.") from None
        return context

    @contextlib.contextmanager
    def _failures_explained(self, url: str) -> Iterator[None]:
        parts = urlsplit(url)
        shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        try:
            yield
        except urllib.error.HTTPError as error:
            error.close()
            if error.code in (401, 403):
                raise RefusedError(self.url, error.code, had_login=bool(self.login)) from None
            raise DaliforgeError(
                f"{shown} answered HTTP {error.code} ({error.reason}).", "Check the URL and server."
            ) from None
        except urllib.error.URLError as error:
            untrusted = isinstance(error.reason, ssl.SSLError)
            fix = "Name your authority's certificate in REQUESTS_CA_BUNDLE." if untrusted else ""
            raise DaliforgeError(
                f"No connection to {shown}: {error.reason}.", fix or "Check the URL and network."
            ) from None
        except (http.client.HTTPException, ConnectionError, TimeoutError, ssl.SSLError) as error:
            raise DaliforgeError(
                f"The connection to {shown} was dropped ({type(error).__name__}).", "Run again."
            ) from None
        except (ValueError, KeyError, TypeError) as error:
            raise DaliforgeError(
                f"{shown} is not a package index: {error}.", "Check the URL."
            ) from None


class _Login(urllib.request.HTTPRedirectHandler):
    """Sends the password to the index's own address only, also after a redirect."""

    def __init__(self, origin: object, login: tuple[str, str] | None, may_leave: bool) -> None:
        self.origin, self.login, self.may_leave = origin, login, may_leave

    def is_home(self, url: str) -> bool:
        scheme, host, port = _origin(url)
        upgraded = (scheme, port) == ("https", 443) and self.origin == ("http", host, 80)
        return upgraded or (scheme, host, port) == self.origin

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        if self.login and self.is_home(request.full_url):
            token = base64.b64encode(":".join(self.login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        return request

    https_request = http_request

    def redirect_request(self, *arguments: Any, **named: Any) -> urllib.request.Request | None:
        request = super().redirect_request(*arguments, **named)
        return request if request and (self.may_leave or self.is_home(request.full_url)) else None


class _Anchors(HTMLParser):
    def __init__(self, base: str) -> None:
        super().__init__()
        self.base = base
        self.links: list[Link] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag == "base":
            self.base = urljoin(self.base, attributes.get("href"))
        elif tag == "a":
            url, fragment = urldefrag(urljoin(self.base, attributes.get("href")))
            sha256 = fragment.removeprefix("sha256=") if fragment.startswith("sha256=") else None
            self.links.append(Link(url, sha256, "data-yanked" in attributes))


def netrc_login(host: str | None) -> tuple[str, str] | None:
    try:
        found = netrc.netrc(os.environ.get("NETRC")).authenticators(host) if host else None
    except (OSError, netrc.NetrcParseError):
        return None
    return (found[0], found[2] or "") if found else None


def _checked_url(given: str) -> str:
    """A refusal never repeats `given`, in which a password could be anywhere."""
    no_index = UsageError(
        "The index is neither a folder nor a URL.", "A URL starts with https:// or file:///."
    )
    if "://" not in given and not given.startswith("file:/"):
        folder = Path(os.path.expanduser(given))  # noqa: PTH111 (it keeps an unknown ~name)
        if re.match(r"[^/.][^/]*[.:@]", given) and not folder.exists():
            raise no_index
        return folder.absolute().as_uri()
    url = given.strip()
    malformed = UsageError(
        "The index's URL is malformed.",
        "Percent-encode special characters in a password, and any @ in the path.",
    )
    try:
        scheme, host, _ = _origin(url)
    except ValueError:
        raise malformed from None
    if scheme not in ("http", "https", "file") or (scheme != "file") != bool(host):
        raise no_index
    # An unencoded / ? or # in a password makes what precedes it pass for the server's address.
    netloc = urlsplit(url).netloc
    address, rest = netloc.rpartition("@")[2], url.partition(netloc or url)[2]
    if " " in address or ("@" in rest and (":" in address or "." not in address)):
        raise malformed
    return url


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _local_path(url: str) -> Path | None:
    return Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None


def _in_folder(folder: Path, page: str) -> list[Link]:
    if not folder.is_dir():
        state = "is not a folder" if folder.exists() else "does not exist"
        raise DaliforgeError(f"The index {folder} {state}.", "Name a folder of wheels, or a URL.")
    project = _local_path(page) or folder
    if (project / "index.html").is_file():
        return _parse_page((project / "index.html").read_text("utf-8", "replace"), page)
    return [Link(path.as_uri()) for path in sorted(folder.glob("*.whl"))]


def _parse_page(text: str, url: str) -> list[Link]:
    if text.lstrip().startswith("{"):
        return [
            Link(urljoin(url, file["url"]), file["hashes"].get("sha256"), bool(file.get("yanked")))
            for file in json.loads(text)["files"]
        ]
    anchors = _Anchors(url)
    anchors.feed(text)
    return anchors.links
