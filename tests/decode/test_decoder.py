"""The JPEG decoder under the sanitizers. tests/ops/decoder/ compares it with Pillow."""

import os
import re
import zipfile
from pathlib import Path

import pytest
from builds import host_compiler
from support import ROOT, run

HERE = Path(__file__).parent


@pytest.mark.slow
def test_corrupted_files_are_clean_under_asan_and_ubsan(tmp_path):
    """DALIFORGE_FUZZ="SEED ROUNDS" makes a longer run."""
    names = ("parser", "header", "limits", "plan", "prepare", "record", "ac_walks", "cpu")
    sources = [ROOT / f"cpp/operators/decode/{name}.cc" for name in names]
    sources.append(ROOT / "cpp/operators/common/image_header.cc")
    unit, program = tmp_path / "all.cc", tmp_path / "fuzz"
    unit.write_text("".join(f'#include "{path}"\n' for path in (*sources, HERE / "fuzz.cc")))
    flags = "-O1 -g1 -Wall -Wextra -Werror -static-libasan -static-libubsan"
    flags += " -fsanitize=address,undefined -fno-sanitize-recover=all"
    run(*host_compiler(), *flags.split(), unit, "-o", program)

    with zipfile.ZipFile(ROOT / "python/daliforge_ops/tests/data/jpegs.npz") as stored:
        for name in stored.namelist():
            if ".pixels" not in name:  # The bytes follow a line of NumPy's.
                (tmp_path / f"{name}.jpg").write_bytes(stored.read(name).partition(b"\n")[2])
    seed_and_rounds = os.environ.get("DALIFORGE_FUZZ", "1 1500").split()
    done = run(program, *seed_and_rounds, *sorted(tmp_path.glob("*.jpg")))
    counts = r"(\d+) refused, (\d+) flagged, (\d+) sound, (\d+) intact\n"
    outcomes = re.fullmatch(counts, done.stdout).groups()
    assert min(map(int, outcomes)) > 100
