"""What a command may download, and from where. Every download asks here first."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from daliforge.errors import DaliforgeError


class OfflineError(DaliforgeError):
    """Something would have to be downloaded, and --offline forbids it."""


@dataclass(frozen=True)
class Network:
    offline: bool = False
    debian_mirror: str | None = None

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Apply these settings to the downloads that this thread makes in the block."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Network] = ContextVar("network", default=Network())  # noqa: B039 (frozen)


def network_for(what: str) -> Network:
    """The settings for downloading `what`, unless nothing may be downloaded."""
    network = _current.get()
    if network.offline:
        raise OfflineError(
            f"The cache does not have {what}, and --offline forbids downloading it.",
            "Run `daliforge cache fill` with the same options on a machine with a network.",
        )
    return network
