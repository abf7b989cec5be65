"""What the installed PyTorch was built for, read from its `version.py` without importing it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..contract.gpu_apis import APIS, ROCM, GpuApi
from ..contract.text import read_text
from ..contract.versions import numbers


class Torch(NamedTuple):
    folder: Path
    api: GpuApi
    release: str


def find_torch(listings: Mapping[Path, list[str]]) -> Torch | None:
    """The PyTorch that `import torch` would find, if it is for a GPU."""
    for site, names in listings.items():
        if "torch" in names and (source := read_text(site / "torch" / "version.py")):
            values = dict(re.findall(r"(?m)^(\w+)\b[^=\n]*= *['\"]([^'\"]+)", source))
            # `hip` is HIP's own version, which is 7.15 in ROCm 10.0.
            rocm = values.get("rocm") or values.get("__version__", "").partition("+rocm")[2]
            for api in APIS.values():
                if numbers(version := values.get(api.torch_name, "")):
                    release = (numbers(rocm) if api is ROCM else ()) or numbers(version)
                    return Torch(site / "torch", api, ".".join(map(str, release[:2])))
            break
    return None
