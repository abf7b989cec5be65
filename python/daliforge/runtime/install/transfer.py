"""Download one URL through a `requests.Session`, and explain any failure."""

import ssl
import time
from typing import IO, Any, NamedTuple
from urllib.parse import urljoin, urlsplit

from ..contract.errors import DaliforgeError
from .addresses import is_same_server, shown
from .pip_session import NoLoginError

ACCEPT = "text/html, application/vnd.pypi.simple.v1+html, application/vnd.pypi.simple.v1+json;q=0.5"
MOST_REDIRECTS = 10


class Answer(NamedTuple):
    status: int
    url: str
    """The last address asked, or where a redirect that was not followed leads."""
    is_html: bool = False


class _TruncatedError(Exception):
    """The body ended early."""


def transfer(session: Any, url: str, target: IO[bytes], *, home: str | None = None) -> Answer:
    """Write a successful answer's body to `target`. With `home`, stay on that server.

    The session retries requests. A body that is cut off is resumed here, as many times.
    """
    if urlsplit(url).scheme not in ("http", "https"):
        raise DaliforgeError(f"The link to {shown(url)} is not to an http or https address.")
    retries, attempt = session.get_adapter(url).max_retries.total, 0
    while True:
        try:
            answer = _attempt(session, url, target, home)
            if answer.status not in (429, 502, 504) or attempt >= retries:
                return answer
        except NoLoginError:
            return Answer(401, url)
        except _TruncatedError as error:
            if attempt >= retries:
                raise _dropped(url, str(error)) from None
        except Exception as error:  # Each release of pip wraps failures in classes of its own.
            raise _explained(url, error) from None
        time.sleep(0.25 * 2**attempt)
        attempt += 1


def _attempt(session: Any, url: str, target: IO[bytes], home: str | None) -> Answer:
    headers = {"Accept-Encoding": "identity", "Cache-Control": "max-age=0"}
    if home:
        headers["Accept"] = ACCEPT
    elif target.tell():
        headers["Range"] = f"bytes={target.tell()}-"
    for _ in range(MOST_REDIRECTS):
        with session.get(url, headers=headers, stream=True, allow_redirects=not home) as response:
            if response.is_redirect and home:
                url = urljoin(url, response.headers["Location"])
                if is_same_server(url, home):
                    continue
            elif response.status_code in (200, 206):
                _save(response, target)
                return Answer(200, response.url, "html" in response.headers.get("Content-Type", ""))
            break
    return Answer(response.status_code, url)


def _save(response: Any, target: IO[bytes]) -> None:
    if response.status_code == 200:
        target.seek(0)
        target.truncate()
    blocks = response.iter_content(1 << 16)
    while True:
        try:
            block = next(blocks, None)
        except Exception as error:
            raise _TruncatedError(type(_causes(error)[-1]).__name__) from None
        if block is None:
            break
        target.write(block)
    if response.raw.length_remaining:
        raise _TruncatedError("IncompleteRead")


def _causes(error: BaseException) -> list[BaseException]:
    """`error` and what lies behind it, down to the standard library's own exception."""
    if type(error).__module__.partition(".")[0] not in ("pip", "requests", "urllib3"):
        return [error]
    inner = [getattr(error, "reason", None), *error.args, error.__cause__, error.__context__]
    behind = next((one for one in inner if isinstance(one, BaseException)), None)
    return [error, *(_causes(behind) if behind else [])]


def _dropped(url: str, how: str) -> DaliforgeError:
    return DaliforgeError(f"The connection to {shown(url)} was dropped ({how}).", "Run again.")


def _explained(url: str, error: Exception) -> DaliforgeError:
    causes = _causes(error)
    names, first = {type(one).__name__ for one in causes}, causes[-1]
    if any(isinstance(one, ssl.SSLError) for one in causes):
        return DaliforgeError(
            f"No trusted connection to {shown(url)}: {first}.",
            "Name your certificate authority's file in REQUESTS_CA_BUNDLE, and your own "
            "certificate, if the server wants one, in PIP_CLIENT_CERT.",
        )
    if "ResponseError" in names:
        return DaliforgeError(f"{shown(url)} gave {first}.", "Run again when the server is back.")
    if isinstance(first, ConnectionResetError | BrokenPipeError):
        return _dropped(url, type(first).__name__)
    if len(causes) == 1:  # Not the network: a full disk, or a certificate file that is missing.
        return DaliforgeError(f"Cannot fetch {shown(url)}: {first}.")
    through = " through the proxy" * ("ProxyError" in names)
    return DaliforgeError(
        f"No connection to {shown(url)}{through}: {first}.", "Check the URL and network."
    )
