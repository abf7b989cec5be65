"""Tables of vendors, driver series and GPU names."""

import re
from collections.abc import Mapping

from ..contract.matrix import Detect, Vendor
from ..contract.versions import major_of
from .model import Host


def _vendor(title: str, pci: str | None, tool: str | None, *marks: str) -> Vendor:
    return Vendor(title, Detect(pci, tool, marks=marks))


# Vendors without a `vendor.toml`. They are recognised so as not to be mistaken for NVIDIA or AMD.
VENDORS = {
    "iluvatar": _vendor("Iluvatar", "1e3e", "ixsmi", r"IX-ML|\d:? Iluvatar "),
    "metax": _vendor(
        "MetaX", "9999", "mx-smi", r"\bMX-SMI +\d|\bmx-smi +version|MACA Version|\d:? MetaX "
    ),
    "moore-threads": _vendor(
        "Moore Threads", "1ed5", "mthreads-gmi", r"mthreads-gmi: ?\d|\bMTT [SX]\d"
    ),
    "jetson": _vendor(
        "NVIDIA Jetson", None, None,
        r"\(nvgpu\)|\(release\), REVISION|NVIDIA (?:Tegra|Thor)",
        r"(?<![\w.:-])\d{1,2}:? (?:Orin|Xavier)\b",
    ),
}  # fmt: skip

# The newest CUDA release that each driver series runs, from NVIDIA's CUDA release notes.
CUDA_BY_DRIVER = (
    "410:10.0 418:10.1 440:10.2 450:11.0 455:11.1 460:11.2 465:11.3 470:11.4 495:11.5 510:11.6 "
    "515:11.7 520:11.8 525:12.0 530:12.1 535:12.2 545:12.3 550:12.4 555:12.5 560:12.6 570:12.8 "
    "575:12.9 580:13.0 590:13.1 595:13.2 610:13.3"
)

# Compute capability by product name. The first match counts, so exceptions come first.
GENERATIONS = (
    (121, r"GB10\b"),
    (120, r"RTX PRO \d|RTX 50[5-9]|RTX 6000D|BLACKWELL"),
    (110, r"THOR\b"),
    (103, r"G?B300"),
    (100, r"G?B[12]00"),
    (90, r"G?H[128]00|H20\b"),
    (89, r"L(?:2|4|20|40[SG]?)\b|RTX 40[5-9]|\d ADA\b|ADA GEN|NVIDIA RTX \d{3,4}(?: SFF| A|\.\.)"),
    (87, r"ORIN\b"),
    (86, r"A(?:2|10[GM]?|16|40)\b(?!\.\.)|RTX A\d{3}|RTX 30[5-9]|RTX 2050|MX ?570"),
    (86, r"CMP [79]0HX"),
    (80, r"A[18]00|A30X?\b|PG50[69]|CMP 170"),
    (75, r"T(?:4G?|10|[456][05]0|1[02]00|2000)\b|RTX 20[678]|GTX 16|MX ?[45]50"),
    (75, r"QUADRO RTX|TITAN RTX|GRID RTX [68]000|CMP [345]0HX"),
    (72, r"XAVIER\b"),
    (70, r"G?V100|TITAN V\b|PG50[03]|CMP 100"),
    (60, r"G?P100\b"),
    (61, r"P(?:4|6|40|10[246]|\d{3,4})\b|GTX? 10(?:[1-8]|\.\.)|MX ?(?:150|[23]\d0)"),
    (61, r"TITAN XP|(?<!GTX )TITAN X\b"),
    (50, r"M(?:10|[56][02]0M?|1000M|1200|2000M)\b|K(?:620|1200|2200)M?\b|NVS 810"),
    (50, r"GTX 7(?:45|50)|(?:8[3-6]|9[3-6])[05]MX?\b(?<!965M)|920MX|MX ?1[13]0"),
    (52, r"M(?:4|6|40|60|[2-6]000M?|2200|5500)\b|GTX 9(?:[5-8]|\.\.)|GTX TITAN X"),
    (37, r"K80\b"),
    (35, r"K[24]0[A-Z]{0,2}\b|K(?:5200|6000|[56]10M)\b|GTX 780(?!M)|GTX TITAN\b(?! ?\.\.)"),
    (35, r"GT 7[123]0\b|9[12]0M\b"),
    (30, r"K(?:10|\d{3,4}[DM]?)\b|GRID K[12]|NVS 510|GTX (?:6[4-9]|7[6-8]|8[78])|GT [67][45][05]"),
)  # fmt: skip


def all_vendors(declared: Mapping[str, Vendor]) -> dict[str, Vendor]:
    """The project's vendors, then those above. Two with the same PCI id or tool are merged."""
    vendors = dict(declared)
    for name, known in VENDORS.items():
        own = vendors.get(name := vendor_name(name, declared), known)
        keys = (given or usual for given, usual in zip(own.detect, known.detect, strict=True))
        vendors[name] = own._replace(detect=Detect._make(keys))
    return vendors


def imitators(declared: Mapping[str, Vendor]) -> dict[str, Vendor]:
    """The vendors to look for before NVIDIA and AMD, because they imitate those."""
    last = ("jetson", "nvidia", "rocm")
    return {name: vendor for name, vendor in all_vendors(declared).items() if name not in last}


def hip_vendors(declared: Mapping[str, Vendor]) -> dict[str, Vendor]:
    return {name: one for name, one in declared.items() if one.runtime_library or name == "rocm"}


def vendor_name(name: str, declared: Mapping[str, Vendor]) -> str:
    """What the project calls the vendor that is `name` here."""
    if name in declared or name not in VENDORS:
        return name
    signs = {VENDORS[name].detect.pci_id, VENDORS[name].detect.tool} - {None}
    same = (own for own, its in declared.items() if signs & {its.detect.pci_id, its.detect.tool})
    return next(same, name)


def vendor_title(name: str, declared: Mapping[str, Vendor]) -> str:
    return (declared.get(name) or VENDORS.get(name) or Vendor(name)).title


def marked_vendor(text: str, declared: Mapping[str, Vendor]) -> str | None:
    """The vendor whose marks are in `text`, however much the rest looks like NVIDIA's."""
    marks = (
        (name, mark) for name, its in all_vendors(declared).items() for mark in its.detect.marks
    )
    return next((name for name, mark in marks if re.search(mark, text, re.M)), None)


def is_like_a_server(jetson: Host) -> bool:
    """From CUDA 13 on, a Jetson runs the ordinary aarch64 builds."""
    return (major_of(jetson.cuda) or 0) >= 13


def cuda_of_driver(driver: str | None) -> str | None:
    series = major_of(driver) or 0
    steps = (step.split(":") for step in reversed(CUDA_BY_DRIVER.split()))
    return next((cuda for first, cuda in steps if int(first) <= series), None)


def generation(name: str) -> int | None:
    """The compute capability of the NVIDIA GPU called `name`, as in 86."""
    words = " ".join(re.sub(r"_|(?<=[GR]TX)(?=\d)", " ", name.upper()).split())
    return next((sm for sm, names in GENERATIONS if re.search(rf"\b(?:{names})", words)), None)
