"""Find the GPUs in what `nvidia-smi` and its imitators print: tables, lists and CSV."""

import re
from collections.abc import Iterator

from .known import generation
from .model import Gpu

MODE = r" (?:On|Off|N/A|WDDM|TCC|MCDM)\b"
BRANDED = r"\b(?:NVIDIA )?(?:Tesla|GeForce|Quadro|GRID|TITAN|NVIDIA)(?: [A-Z0-9][\w.-]{0,30}){1,3}"
COLUMN = r"[a-z][\w.]{0,60}(?: \[[^\],]{1,12}\])?"
KNOWN_COLUMNS = {"name", "compute_cap", "driver_version"}
VALUE_PATTERNS = {
    "name": r"[A-Z][\w .()-]{0,79}",
    "compute_cap": r"[\d.]+",
    "driver_version": r"[\d.]+",
}


def listed_gpus(text: str, queried: tuple[Gpu, ...] = ()) -> tuple[Gpu, ...]:
    """The GPUs in a table, or in the output of `nvidia-smi -L`, `-q` or `/proc`.

    Several of these may list the same GPUs. The most informative list is used, and any generation
    that it lacks is added from the others.
    """
    label = r"\bGPU \d{1,3}|Product Name ?|^\W{0,4}Model"
    in_lines = re.findall(rf"(?m)(?:{label}): ([A-Za-z][^\n]{{0,79}}?)(?: \(UUID.*)?$", text)
    by_name = (
        tuple(Gpu(name, generation(name)) for name in names)
        for names in (table_names(text), in_lines)
    )
    lists = [gpus for gpus in (queried, *by_name) if gpus]
    best = max(lists, key=lambda gpus: sum(gpu.arch is not None for gpu in gpus), default=())
    counted = {None, *(gpu.arch for gpu in best)}
    others = {gpu.arch: gpu for gpus in lists for gpu in gpus if gpu.arch not in counted}
    return (*best, *others.values())


def table_names(text: str) -> Iterator[str]:
    """A GPU's row starts with its index and name, and its next cell with a bus id."""
    for line in text.splitlines():
        cells = [cell.strip() for cell in line.split("|")]
        for cell, following in zip(cells[1:], [*cells[2:], None], strict=False):
            if row := re.fullmatch(r"[0-9]{1,3} (?!N/A)([A-Za-z].{0,79})", cell):
                name = re.sub(rf"{MODE}$", "", row[1])
                on_bus = re.match(r"[0-9A-Fa-f]{4,8}:|N/A", following or "")
                if on_bus or generation(name):
                    yield name


def mentioned_gpus(text: str) -> tuple[Gpu, ...]:
    """NVIDIA's products wherever they are named: in `lspci`, or a table that lost its borders."""
    names = dict.fromkeys(re.split(MODE, name)[0] for name in re.findall(BRANDED, text))
    gpus = (Gpu(name, generation(name)) for name in names)
    return tuple(gpu for gpu in gpus if gpu.arch)


def queried_gpus(text: str) -> tuple[Gpu, ...]:
    """The GPUs in `nvidia-smi --query-gpu=... --format=csv`, whatever the order of its columns."""
    gpus = []
    for row in csv_rows(text):
        name = row.get("name", "GPU")
        if capability := re.search(r"(?<!\S)([0-9]{1,2})\.([0-9])$", row.get("compute_cap", "")):
            gpus.append(Gpu(name, int(capability[1] + capability[2]), row.get("uuid")))
        elif "name" in row:
            gpus.append(Gpu(name, generation(name), row.get("uuid")))
    return tuple(gpus)


def csv_rows(text: str) -> Iterator[dict[str, str]]:
    """The CSV's rows. A log's prefix on the header, such as a time, is cut from each row too."""
    columns: list[str] = []
    prefix_words = 0
    for line in text.replace('"', "").splitlines():
        if asked := re.search(r"--query-gpu[= ]'?([\w.]+(?:, ?[\w.]+)*)", line):
            columns, prefix_words = re.split(", ?", asked[1].replace("gpu_", "")), 0
        elif "," not in line and line.strip("> ") in KNOWN_COLUMNS:
            columns, prefix_words = [line.strip("> ")], 0
        elif header := _header(line):
            columns = re.split(", ?", header[0])
            prefix_words = line.count(" ", 0, header.start())
        elif len(columns) == 1:  # Without commas, only its value tells a row from other text.
            if (
                re.fullmatch(VALUE_PATTERNS.get(columns[0], ""), value := line.strip("> "))
                and value
            ):
                yield {columns[0]: value}
            elif value:
                columns = []
        else:
            cells = [cell.strip("> ") for cell in line.split(" ", prefix_words)[-1].split(",")]
            if len(cells) == len(columns) and (cells[0] or cells[-1]):
                yield {name: cell for name, cell in zip(columns, cells, strict=True) if cell}


def _header(line: str) -> re.Match[str] | None:
    lists = re.finditer(rf"\b{COLUMN}(?:, ?{COLUMN})+", line)
    return next((one for one in lists if KNOWN_COLUMNS & set(re.split(", ?", one[0]))), None)
