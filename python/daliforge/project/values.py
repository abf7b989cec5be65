"""Validated value types that several settings share."""

import platform
import re
from typing import Annotated, Literal, get_args

from packaging.version import Version
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from daliforge.runtime.contract.gpu_apis import APIS, api_of_arch
from daliforge.support.pip import OLDEST_PYTHON

Processor = Literal["x86_64", "aarch64"]
PROCESSORS: tuple[Processor, ...] = get_args(Processor)
CudaLibraryName = Literal["cublas", "cufft", "curand", "npp", "nvjpeg", "nvrtc"]
CUDA_LIBRARIES: tuple[str, ...] = get_args(CudaLibraryName)


def processor() -> str:
    """This machine's processor."""
    return platform.machine()


def _matching(value: object, pattern: str, form: str, example: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f'write it in quotes, like "{example}"')
    if not re.fullmatch(pattern, value, re.ASCII):
        raise ValueError(f'write {form}, like "{example}"')
    return value


def like(pattern: str, form: str, example: str) -> BeforeValidator:
    """A validator for quoted text that matches `pattern`, which `form` puts into words."""
    return BeforeValidator(lambda value: _matching(value, pattern, form, example))


def _python(value: object) -> str:
    if re.fullmatch(r"3\.[\d.]+t", str(value)):
        raise ValueError("daliforge does not build for free-threaded Pythons; leave out the t")
    return _matching(value, r"3\.[1-9]\d?", "a major and a minor version", "3.12")


def shim_python(value: object) -> str:
    """A Python that wheels can be built for."""
    version = _python(value)
    if Version(version) < Version(OLDEST_PYTHON):
        raise ValueError(f"shims need Python {OLDEST_PYTHON} or later; remove this one")
    return version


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


def _not_hipcc(path: str) -> str:
    if "hipcc" in path:
        raise ValueError(
            'CMake refuses hipcc; name the clang that it runs, like "llvm/bin/clang++"'
        )
    return path


def _cmake_value(value: object) -> str | int:
    if not isinstance(value, str | int):
        raise ValueError('write text in quotes, like "a;b", a whole number, true or false')
    return value


NAME_PATTERN = r"[a-z][a-z0-9]*(-[a-z0-9]+)*"

Regex = Annotated[str, Field(min_length=1), AfterValidator(_regex)]
Arch = Annotated[int | str, PlainValidator(parse_arch)]
PythonVersion = Annotated[str, BeforeValidator(_python)]
ShimPython = Annotated[str, BeforeValidator(shim_python)]
CmakeValue = Annotated[str | bool | int, PlainValidator(_cmake_value)]
LibraryName = Annotated[str, like(r"lib[\w.+-]+", "a file's name that starts with lib", "libacme")]
ImportName = Annotated[
    str, like(r"(?!\d)\w+(\.(?!\d)\w+)*", "a name that Python can import, in ASCII", "acme.ops")
]
CondaSpec = Annotated[
    str, like(r"\w[\w.-]*([ <>=!~][^{}]*)?", "a package's name and any versions", "yaml-cpp >=0.8")
]
DaliVersion = Annotated[str, like(r"\d+\.\d+\.\d+", "a version of three numbers", "2.4.0")]
Sha256 = Annotated[str, like(r"[0-9a-f]{64}", "only its 64 lower-case hex digits", "8be1bf91...")]
Commit = Annotated[str, like(r"[0-9a-f]{40}", "all its 40 lower-case hex digits", "498ac2b7...")]
Name = Annotated[str, like(NAME_PATTERN, "lower-case words joined by dashes", "my-name")]
ApiMajor = Annotated[
    str, like(rf"({'|'.join(APIS)})[1-9]\d?", "a GPU API and its major version", "cuda12")
]
Glibc = Annotated[str, like(r"\d+\.\d+", "a version of two numbers", "2.28")]
Driver = Annotated[str, like(r"\d+(\.\d+)*", "only numbers and dots", "525.60.13")]
PciVendor = Annotated[str, like(r"(0x)?[0-9a-fA-F]{4}", "four hex digits", "10de")]
Prefix = Annotated[
    str, like(r"([a-z][a-z0-9]*-)*", "lower-case words, each followed by a dash", "acme-")
]
RuntimeName = Annotated[
    str, like(r"lib[\w+-]+\.so(\.\d+|\.\{major\})*", "a library's soname", "libacmehip.so.5")
]
HipProgram = Annotated[
    str,
    like(r"[^/{].*", "a path inside the toolkit's folder", "llvm/bin/clang++"),
    AfterValidator(_not_hipcc),
]
ToolkitRoot = Annotated[
    str, like(r"(\{sdk\}|/).*", "a path that starts with / or {sdk}", "{sdk}/cuda")
]
