"""Translate the project's `build/compile_commands.json` to clang's options, for clangd.

CMake's file has nvcc's options, which clangd rejects, and a gcc whose headers clangd cannot find.
"""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

DATABASE = "compile_commands.json"
KEPT = re.compile(r"-[DUI].+|-std=.+|-fopenmp|-m(arch=|avx|sse|fma|f16c).*")
KEPT_WITH_VALUE = ("-isystem", "-iquote", "-idirafter", "-include", "-D", "-U", "-I")


def translate(database: Path, for_host: Sequence[str], for_device: Sequence[str]) -> None:
    """`database` is CMake's, in `build/<variant>/build/`."""
    entries = json.loads(database.read_bytes())
    for entry in entries:
        compiler, *words = shlex.split(entry.pop("command").replace("\\$$", "\\$"))
        if "clang" in Path(compiler).name:
            entry["arguments"] = [compiler, *words]
            continue
        driver = "clang" if entry["file"].endswith(".c") else "clang++"
        device = for_device if entry["file"].endswith(".cu") else ()
        entry["arguments"] = [driver, *for_host, *device, *_kept(words), "-c", entry["file"]]
    text, target = json.dumps(entries, indent=1), database.parents[2] / DATABASE
    if not target.exists() or target.read_text() != text:
        target.write_text(text)


def _kept(words: Sequence[str]) -> Iterator[str]:
    rest = iter(words)
    for word in rest:
        if word in KEPT_WITH_VALUE:
            yield from (word, next(rest, ""))
        elif KEPT.fullmatch(word):
            yield word
