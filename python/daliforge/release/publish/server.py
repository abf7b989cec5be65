"""An index server: its credentials, what it has, and uploads through twine."""

import configparser
import contextlib
import functools
import io
import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from twine import auth, exceptions, utils
from twine.package import PackageFile
from twine.repository import Repository
from urllib3 import Retry

from daliforge.errors import DaliforgeError, UsageError
from daliforge.release.publish import replies
from daliforge.runtime.install.addresses import is_same_server
from daliforge.runtime.install.index_client import Index, Link, RefusedError

# Where a server lists its files, below the upload URL: most use the first, and devpi the second.
LISTINGS = ("simple", "+simple")
CREDENTIALS = "Set TWINE_USERNAME and TWINE_PASSWORD, or use ~/.pypirc, the keyring or ~/.netrc."
RERUN = "Run the same command again; files that have arrived are not sent twice."
RETRIES = 5


class DuplicateError(DaliforgeError):
    """The server already has a file with the same name as the upload."""


class Server:
    """Twine runs in this process, so that no password is in another process's arguments."""

    def __init__(self, repository_url: str, index_url: str | None = None) -> None:
        repository_url = repository_url.strip()
        if not repository_url.startswith(("http://", "https://")):
            raise UsageError(
                "--repository-url must start with https:// or http://.",
                "For a folder, use `daliforge index`.",
            )
        logging.getLogger("twine").setLevel(logging.CRITICAL)
        given = Index(repository_url)
        self.url = given.url if repository_url.endswith("/") else given.url.rstrip("/")
        section = _pypirc_section(self.url)
        in_netrc = requests.utils.get_netrc_auth(self.url)
        self._login = _login(self.url, section, given.login) or given.login or in_netrc
        authority = os.environ.get("TWINE_CERT") or section.get("ca_cert")

        def connect(url: str) -> requests.Session:
            login = self._login or Index(url).login
            return _session(url, login, authority, section.get("client_cert"))

        urls = [index_url] if index_url else [given.url + name for name in LISTINGS]
        self._listings = [Index(url, connect) for url in urls]
        self.has_listing = bool(index_url)
        """Whether it is known where the server lists its files."""
        user, password = self._login or (None, None)
        self._repository = Repository(self.url, user, password, disable_progress_bar=True)
        self._repository.set_certificate_authority(authority)
        self._repository.set_client_certificate(section.get("client_cert"))

    def files(self, project: str) -> list[Link]:
        with self._refusal_explained():
            for listing in self._listings:
                if links := listing.links(project):
                    self._listings, self.has_listing = [listing], True
                    return links
                if (answer := listing.absences.pop(project, None)) and answer.status == 403:
                    raise self._access_denied(403)  # A file we cannot see could be overwritten.
        return []

    def sha256(self, link: Link) -> str:
        """Older servers list MD5 or no hash at all; then the file is downloaded and hashed."""
        with self._refusal_explained(), tempfile.TemporaryDirectory() as folder:
            return link.sha256 or self._listings[0].fetch(link, Path(folder))[1]

    def upload(self, wheel: Path, say: Callable[[str], None]) -> None:
        response = self._send(wheel)
        for attempt in range(RETRIES):
            if response.status_code != 429:
                break
            seconds = replies.seconds_to_wait(response, attempt)
            say(f"the server is busy (HTTP 429); trying again in {seconds} s")
            time.sleep(seconds)
            response = self._send(wheel)
        if not 200 <= response.status_code < 300:
            raise self._refusal(response, wheel)

    def _send(self, wheel: Path) -> requests.Response:
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                return self._repository.upload(PackageFile.from_filename(str(wheel), None))
        except exceptions.TwineException as error:
            raise DaliforgeError(f"twine refuses {wheel.name}: {error}") from None
        except requests.exceptions.SSLError:
            raise DaliforgeError(
                f"No trusted TLS connection to {self.url} could be made.",
                "Name your certificate authority's file in TWINE_CERT.",
            ) from None
        except requests.RequestException:
            raise DaliforgeError(
                f"The connection to {self.url} was dropped while {wheel.name} was being sent.",
                f"{RERUN} Some servers also hang up on a wrong password or on a large file.",
            ) from None

    def _refusal(self, response: requests.Response, wheel: Path) -> DaliforgeError:
        status = response.status_code
        answer = replies.explanation(response, self._login[1] if self._login else None)
        cause = f"The upload of {wheel.name} failed: {self.url} answered {answer}"
        if replies.is_duplicate(response):
            return DuplicateError(
                f"{cause}\nIt has a file of that name, but does not list it.",
                "Name its listing with --index-url, so that the two can be compared.",
            )
        if status in (401, 403):
            return DaliforgeError(f"{self._access_denied(status).cause}\n{cause}", CREDENTIALS)
        if status in (404, 405) or 300 <= status < 400:
            return DaliforgeError(
                cause,
                "Check --repository-url. It is the upload address, which does not end in /simple; "
                "devpi's ends in /USER/INDEX/.",
            )
        return DaliforgeError(cause, "Raise the server's size limit." if status == 413 else RERUN)

    def _access_denied(self, status: int) -> DaliforgeError:
        cause = RefusedError(self.url, status, had_login=bool(self._login)).cause
        return DaliforgeError(cause, CREDENTIALS)

    @contextlib.contextmanager
    def _refusal_explained(self) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            raise self._access_denied(error.status) from None


def _session(
    home: str, login: tuple[str, str] | None, authority: str | None, certificate: str | None
) -> requests.Session:
    """The password goes to the listing's own server only, wherever its links lead."""

    def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
        if login and is_same_server(request.url or "", home):
            request.prepare_auth(HTTPBasicAuth(login[0].encode(), login[1].encode()))
        return request

    session = requests.Session()
    session.auth, session.cert = authorise, certificate
    session.request = functools.partial(session.request, timeout=60, verify=authority)  # type: ignore[method-assign]
    retry = Retry(RETRIES, connect=1, read=1, status_forcelist=(500, 503), backoff_factor=0.25)
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session


def _pypirc_section(url: str) -> Mapping[str, str | None]:
    """Twine itself ignores `.pypirc` when it is given a URL."""
    try:
        sections = utils.get_config(utils.DEFAULT_CONFIG_FILE).values()
    except (configparser.Error, exceptions.TwineException, UnicodeError):
        # The parser's own message quotes the faulty line, which may be the password's.
        raise UsageError("~/.pypirc is not a valid INI file.", "Fix it.") from None
    same = (one for one in sections if (one.get("repository") or "").rstrip("/") == url.rstrip("/"))
    return next(same, {})


def _login(
    url: str, section: Mapping[str, str | None], in_url: tuple[str, str] | None
) -> tuple[str, str] | None:
    user, password = in_url or (None, None)
    given = auth.CredentialInput(
        os.environ.get("TWINE_USERNAME") or user,
        os.environ.get("TWINE_PASSWORD") or password or None,
    )
    resolver = auth.Private({**section, "repository": url}, given)
    try:
        return (resolver.username or "", resolver.password or "")
    except exceptions.NonInteractive:
        return None
