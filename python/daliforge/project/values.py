"""Checked kinds of value that several settings share."""

import platform
import re
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import BeforeValidator, PlainValidator

Processor = Literal["x86_64", "aarch64"]


def processor() -> str:
    """This machine's processor. Builds are native, so it is also the wheels'."""
    return platform.machine()


def text_like(pattern: str, example: str) -> Callable[[object], str]:
    """A validator for quoted text that matches `pattern`."""

    def check(value: object) -> str:
        if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f'write it in quotes, like "{example}"')
        return value

    return check


def parse_arch(value: object) -> int | str:
    """80, "80", "8.0" and "sm_80" are 80; "90a" and "gfx90a" stay text."""
    text = str(value).strip().lower().removeprefix("sm_").removeprefix("compute_")
    text = re.sub(r"^(\d+)\.(\d[af]?)$", r"\1\2", text)
    if re.fullmatch(r"[1-9][0-9]{1,2}", text):
        return int(text)
    if re.fullmatch(r"[1-9][0-9]{1,2}[af]|gfx[0-9a-f]{3,4}", text):
        return text
    raise ValueError('an architecture looks like 80, "90a" or "gfx942"')


def api_of(arch_or_compiler: int | str) -> str:
    return "rocm" if str(arch_or_compiler).startswith(("gfx", "hip")) else "cuda"


def arch_order(arch: int | str) -> tuple[int, str]:
    """Sort key: oldest architecture first."""
    text = str(arch)
    return (int(text[3:], 16) if text.startswith("gfx") else int(text.rstrip("af")), text)


Arch = Annotated[int | str, PlainValidator(parse_arch)]
PythonVersion = Annotated[str, BeforeValidator(text_like(r"3\.[1-9]\d?", "3.12"))]
DaliVersion = Annotated[str, BeforeValidator(text_like(r"\d+\.\d+\.\d+", "2.4.0"))]
Sha256 = Annotated[str, BeforeValidator(text_like(r"[0-9a-f]{64}", "<64 lower-case hex digits>"))]
Commit = Annotated[str, BeforeValidator(text_like(r"[0-9a-f]{40}", "<40 lower-case hex digits>"))]
Name = Annotated[str, BeforeValidator(text_like(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", "my-name"))]
ApiMajor = Annotated[str, BeforeValidator(text_like(r"(cuda|rocm)[1-9]\d?", "cuda12"))]
Glibc = Annotated[str, BeforeValidator(text_like(r"\d+\.\d+", "2.28"))]
Driver = Annotated[str, BeforeValidator(text_like(r"\d+(\.\d+)*", "525.60.13"))]
PciVendor = Annotated[str, BeforeValidator(text_like(r"(0x)?[0-9a-fA-F]{4}", "10de"))]
Prefix = Annotated[str, BeforeValidator(text_like(r"([a-z][a-z0-9]*-)*", "acme-"))]
ToolkitRoot = Annotated[str, BeforeValidator(text_like(r"(\{sdk\}|/).*", "{sdk}/cuda"))]
