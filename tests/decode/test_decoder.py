"""The JPEG decoder under the sanitizers. tests/ops/decoder/ compares it with Pillow."""

import os
import re
import zipfile
from pathlib import Path

import pytest
from builds import host_compiler
from support import ROOT, run

HERE = Path(__file__).parent
OPERATORS = ROOT / "cpp/operators"
PART_BYTES = 1 << 19

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """fuzz.cc with the whole decoder, whose parts are made small."""
    folder = tmp_path_factory.mktemp("decoder")
    (folder / "common").mkdir()
    parts = (OPERATORS / "common/parts.h").read_text()
    (folder / "common/parts.h").write_text(
        re.sub(r"(kPartBytes =) .*;", rf"\1 {PART_BYTES};", parts)
    )
    sources = [path for path in sorted(OPERATORS.glob("decode/*.cc")) if path.stem != "operator"]
    sources += [OPERATORS / "common/image_header.cc", HERE / "fuzz.cc"]
    (folder / "all.cc").write_text("".join(f'#include "{path}"\n' for path in sources))
    flags = "-Og -g1 -fno-exceptions -Wall -Wextra -Werror -static-libasan -static-libubsan"
    flags += " -fsanitize=address,undefined -fno-sanitize-recover=all"
    run(
        *host_compiler(),
        *flags.split(),
        f"-iquote{folder}",
        folder / "all.cc",
        "-o",
        folder / "run",
    )
    return folder / "run"


@pytest.fixture
def files(tmp_path):
    with zipfile.ZipFile(ROOT / "python/daliforge_ops/tests/data/jpegs.npz") as stored:
        for name in stored.namelist():
            if ".pixels" not in name:  # The bytes follow a line of NumPy's.
                (tmp_path / f"{name}.jpg").write_bytes(stored.read(name).partition(b"\n")[2])
    return sorted(tmp_path.glob("*.jpg"))


def test_corrupted_files_are_clean_under_asan_and_ubsan(program, files):
    """DALIFORGE_FUZZ="SEED ROUNDS" makes a longer run."""
    seed_and_rounds = os.environ.get("DALIFORGE_FUZZ", "1 2500").split()
    done = run(program, "fuzz", *seed_and_rounds, *files)
    counts = r"(\d+) refused, (\d+) flagged, (\d+) sound, (\d+) intact, (\d+) with passes\n"
    outcomes = re.fullmatch(counts, done.stdout).groups()
    assert min(map(int, outcomes)) > 100


@pytest.mark.parametrize("kinds", ["4", "4|gray|progressive-[am]|sep"], ids=["baseline", "mixed"])
def test_a_large_batch_runs_in_parts_that_share_their_memory(program, files, kinds):
    done = run(program, "parts", *[path for path in files if re.match(kinds, path.name)] * 30)
    runs = re.findall(r"(\d+) parts in (\d+) bytes", done.stdout)
    assert len(runs) == 2
    assert all(int(parts) > 3 and int(taken) <= PART_BYTES for parts, taken in runs)
