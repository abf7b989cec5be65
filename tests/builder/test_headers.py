"""A new header is never missed, wherever the compiler would find it."""

import os
import sys

import pytest
from support import Env, run

FIRST = "#define FROM_HEADER 1\n"


@pytest.fixture
def folders(tiny, tmp_path):
    """Two include folders outside the project. The first does not exist yet."""
    early, late = tmp_path / "early one", tmp_path / "late"
    tiny.edit(
        "CMakeLists.txt", "daliforge_add", f'include_directories("{early}" "{late}")\ndaliforge_add'
    )
    return early, late


def test_wherever_it_lies_and_whatever_its_name(tiny, folders, tmp_path):
    early, late = folders
    tiny.write("src/header.h", '#include "sdk/term.def"\n')
    tiny.write(late / "sdk/term.def", FIRST)
    assert tiny.value() == 1
    tiny.write(early / "sdk/term.def", "#define FROM_HEADER 2\n")
    assert tiny.value() == 2
    tiny.write(".gitignore", "sdk/\n")
    tiny.write("src/sdk/term.def", "#define FROM_HEADER 3\n")  # Beside the file that includes it.
    assert tiny.value() == 3

    tiny.write(early / "unrelated.h", "")
    stats = tmp_path / "stats"
    assert tiny.build(env={"CCACHE_STATSLOG": stats})[0]["status"] == "up to date"
    assert stats.read_text().count("direct_cache_hit") == stats.read_text().count("# ") > 0


def test_one_that_device_code_only_asks_for(tiny, folders):
    tiny.with_kernel()
    asking = "#if __has_include(<extra.h>)\n#define FROM_DEVICE_FLAG 4\n#endif\n#ifndef"
    tiny.edit("src/kernel.cu", "#ifndef", asking)
    assert tiny.value() == 0
    tiny.write(folders[1] / "extra.h", "")
    assert tiny.value() == 4
    (folders[1] / "extra.h").unlink()
    assert tiny.value() == 0


def test_one_that_mends_a_link_error(tiny, folders):
    early, late = folders
    tiny.write("src/header.h", "#include <term.h>\n")
    tiny.write(late / "term.h", "int absent();\n#define FROM_HEADER absent()\n")
    assert "absent" in tiny.build(status=1)[0]["error"]
    tiny.write(early / "term.h", FIRST)
    assert tiny.value() == 1


def test_in_an_editable_install(tiny, folders, tmp_path):
    """Ninja alone sees neither a new header, nor one that is replaced by an older file."""
    early, late = folders
    tiny.write("src/header.h", "#include <term.h>\n")
    tiny.write(late / "term.h", FIRST)
    tiny.configure(cxx_flags=["-march=native"] if os.uname().machine == "x86_64" else [])
    build = f"import daliforge.backend as b; b.build_editable({str(tmp_path)!r})"
    run(sys.executable, "-c", build, cwd=tiny.root, env=tiny.env)
    env = Env.create(tmp_path / "env")
    env.install("--no-deps", *tmp_path.glob("*.whl"))

    def imported():
        call = "from tiny_ops._runtime.loader import in_use; import ctypes\n"
        done = env.run("-c", call + "print(ctypes.CDLL(str(in_use().module)).value())")
        return int(done.stdout), "Rebuilt" in done.stderr

    tiny.write(early / "unrelated.h", "")
    assert imported() == (1, False)
    tiny.write(early / "term.h", "#define FROM_HEADER 2\n")
    assert [imported(), imported()] == [(2, True), (2, False)]
    tiny.edit(early / "term.h", "2", "3")
    assert imported() == (3, True)
