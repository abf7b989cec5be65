"""Validated value types that several settings share."""

import platform
import re
from collections.abc import Callable
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from daliforge.runtime.contract.gpu_apis import APIS, api_of_arch

Processor = Literal["x86_64", "aarch64"]
PROCESSORS: tuple[Processor, ...] = get_args(Processor)
CudaLibraryName = Literal["cublas", "cufft", "curand", "npp", "nvjpeg", "nvrtc"]
CUDA_LIBRARIES: tuple[str, ...] = get_args(CudaLibraryName)


def processor() -> str:
    """This machine's processor."""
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
    # A number outside 10 to 999 is a mistake, such as 8 for 8.0.
    if not api_of_arch(text) or re.match(r"0|[0-9][af]?$|[0-9]{4}", text):
        raise ValueError('an architecture looks like 80, "90a" or "gfx942"')
    return int(text) if text.isdigit() else text


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"it is not a valid regular expression: {error}") from None
    return text


NAME_PATTERN = r"[a-z][a-z0-9]*(-[a-z0-9]+)*"

Regex = Annotated[str, Field(min_length=1), AfterValidator(_regex)]
LibraryName = Annotated[str, BeforeValidator(text_like(r"lib[\w.+-]+", "libacme"))]
Arch = Annotated[int | str, PlainValidator(parse_arch)]
PythonVersion = Annotated[str, BeforeValidator(text_like(r"3\.[1-9]\d?", "3.12"))]
ImportName = Annotated[str, BeforeValidator(text_like(r"(?!\d)\w+(\.(?!\d)\w+)*", "acme.ops"))]
CondaSpec = Annotated[
    str, BeforeValidator(text_like(r"\w[\w.-]*([ <>=!~][^{}]*)?", "yaml-cpp >=0.8"))
]
DaliVersion = Annotated[str, BeforeValidator(text_like(r"\d+\.\d+\.\d+", "2.4.0"))]
Sha256 = Annotated[str, BeforeValidator(text_like(r"[0-9a-f]{64}", "<64 lower-case hex digits>"))]
Commit = Annotated[str, BeforeValidator(text_like(r"[0-9a-f]{40}", "<40 lower-case hex digits>"))]
Name = Annotated[str, BeforeValidator(text_like(NAME_PATTERN, "my-name"))]
ApiMajor = Annotated[str, BeforeValidator(text_like(rf"({'|'.join(APIS)})[1-9]\d?", "cuda12"))]
Glibc = Annotated[str, BeforeValidator(text_like(r"\d+\.\d+", "2.28"))]
Driver = Annotated[str, BeforeValidator(text_like(r"\d+(\.\d+)*", "525.60.13"))]
PciVendor = Annotated[str, BeforeValidator(text_like(r"(0x)?[0-9a-fA-F]{4}", "10de"))]
Prefix = Annotated[str, BeforeValidator(text_like(r"([a-z][a-z0-9]*-)*", "acme-"))]
ToolkitRoot = Annotated[str, BeforeValidator(text_like(r"(\{sdk\}|/).*", "{sdk}/cuda"))]
