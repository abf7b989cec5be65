"""The parts of a wheel's file name."""

from typing import NamedTuple

from .versions import canonical


class WheelName(NamedTuple):
    distribution: str
    version: str = ""
    """Empty if the file's name is not that of a wheel."""
    build: str = ""
    python: str = ""
    abi: str = ""
    platform: str = ""
    label: str = ""
    """Of a variant wheel (PEP 825)."""

    @staticmethod
    def parse(filename: str) -> "WheelName":
        parts = filename.removesuffix(".whl").split("-")
        if len(parts) == 5 or (len(parts) == 6 and not parts[2][:1].isdigit()):
            parts.insert(2, "")
        has_label = len(parts) == 7 and (parts[2] or "0")[0].isdigit()
        is_wheel = (len(parts) == 6 or has_label) and filename.endswith(".whl")
        return WheelName(*parts[: None if is_wheel else 1])

    def __str__(self) -> str:
        return "-".join(filter(None, [self.distribution.replace("-", "_"), *self[1:]])) + ".whl"

    @property
    def project(self) -> str:
        """The distribution's name as indexes spell it."""
        return canonical(self.distribution)

    def is_for_python(self, python: str) -> bool:
        return bool({"py3", python_tag(python)} & set(self.python.split(".")))

    def is_for_processor(self, processor: str) -> bool:
        return self.platform == "any" or self.platform.endswith(processor)


def python_tag(python: str) -> str:
    """`cp312` for `3.12`."""
    return "cp" + python.replace(".", "")
