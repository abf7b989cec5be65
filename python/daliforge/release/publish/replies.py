"""What a server's reply to an upload means."""

import html
import re

import requests

LONGEST_REASON = 400
LONGEST_WAIT = 120
# pypiserver and devpi answer 409. Google, Nexus and GitLab answer 400, and Artifactory 403.
DUPLICATE = {
    400: r"already exist|updating asset|cannot be updated|already been taken",
    403: r"overwrite artifact",
    409: r"",
}


def is_duplicate(response: requests.Response) -> bool:
    words = DUPLICATE.get(response.status_code)
    text = f"{response.reason} {response.text}"
    return words is not None and re.search(words, text, re.I) is not None


def explanation(response: requests.Response, password: str | None) -> str:
    """The status, and the reason in the body as one line of plain text without the password."""

    def plain(text: str) -> str:
        text = text.replace(password, "****") if password else text
        printable = "".join(letter if letter.isprintable() else " " for letter in text)
        return " ".join(printable.split())[:LONGEST_REASON]

    body = response.text
    if "html" in response.headers.get("Content-Type", ""):
        body = html.unescape(re.sub(r"(?is)<(head|script|style)\b.*?</\1>|<[^>]*>", " ", body))
    said = f": {plain(body)}" if plain(body) else ""
    return f"HTTP {response.status_code} ({plain(response.reason or '')}){said}"


def seconds_to_wait(response: requests.Response, attempt: int) -> int:
    """The wait after a 429: what the server asks for, or else twice as long each time."""
    asked = response.headers.get("Retry-After", "")
    return min(int(asked) if asked.isdecimal() else 1 << attempt, LONGEST_WAIT)
