"""The few packaging rules that a shim needs, since it cannot depend on `packaging`."""

import re


def numbers(version: str) -> tuple[int, ...]:
    """The leading numbers of a version, for ordering: `535.183.01` is (535, 183, 1)."""
    found = re.match(r"[0-9]{1,9}(\.[0-9]{1,9})*", version)
    return tuple(map(int, found[0].split("."))) if found else ()


def major_of(version: str | None) -> int | None:
    return next(iter(numbers(version or "")), None)


def public(version: str) -> str:
    """The version without its local part."""
    return version.partition("+")[0]


def vendor_mark(version: str) -> str:
    """What a vendor added to DALI's version: `ppu2.0.0` in `1.53.0+ppu2.0.0.slim.sm80`."""
    return re.sub(r"(^|\.)slim(\..*)?$", "", version.partition("+")[2])


def canonical(name: str) -> str:
    """A distribution's name as indexes spell it."""
    return re.sub(r"[-_.]+", "-", name).lower()


def is_dali(name: str) -> bool:
    """Whether a distribution is DALI itself, rather than one of its plugins."""
    return bool(re.fullmatch(r"nvidia-dali(-nightly|-weekly)?(-cuda\d+)?", canonical(name)))
