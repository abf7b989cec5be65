"""Filling the cache for a build without a network, and pruning it."""

import functools
import io
import json
import os
import subprocess
import sys
import tarfile
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import daliforge, run
from tiny import Tiny

from daliforge.support.network import Network
from daliforge.toolchain import tools

HOLD = """
import sys
from pathlib import Path
from daliforge.support.cache import keep_for_editable_install
from daliforge.support.files import ensure_folder
ensure_folder(Path(sys.argv[1]), print)
if sys.argv[2:]:
    keep_for_editable_install(Path(sys.argv[2]))
print("holding", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DALIFORGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entry(cache, name, days, file="data"):
    (cache / name).mkdir(parents=True)
    (cache / name / file).write_bytes(os.urandom(100_000))
    os.utime(cache / name, (time.time() - days * 86400,) * 2)
    return cache / name


def listed():
    return {one["name"]: one for one in json.loads(daliforge("cache", "list", "--json").stdout)}


def test_prune_deletes_only_old_entries_that_nothing_needs(cache):
    for name, days in (
        ("trees/old", 40),
        ("trees/new", 2),
        ("photos", 99),
        ("toolchains/held", 40),
    ):
        entry(cache, name, days)
    entry(cache, "dali/abc", 99, "nvidia_dali_cuda120-1.53.0+ppu-py3-none-any.whl")
    before = listed()
    assert before["trees/old"]["size"] >= 100_000
    assert round(before["trees/old"]["days_unused"]) == 40 and "photos" not in before
    assert "Would delete trees/old" in daliforge("cache", "prune", "--dry-run").stdout
    assert listed().keys() == before.keys()

    command = [sys.executable, "-c", HOLD, cache / "toolchains/held"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert any(line == b"holding\n" for line in holder.stdout)
        daliforge("cache", "prune")
        assert listed().keys() == {"dali/abc", "trees/new", "toolchains/held"}
        said = daliforge("cache", "prune", "--all").stdout
        assert "Kept toolchains/held, which a running command is using" in said
    daliforge("cache", "prune", "--all")
    assert listed().keys() == {"dali/abc"} and (cache / "photos" / "data").exists()


def test_an_editable_install_keeps_its_entries_until_its_build_folder_goes(cache, tmp_path):
    (build := tmp_path / "build").mkdir()
    run(sys.executable, "-c", HOLD, cache / "toolchains" / "gcc", build)
    assert f"for the editable install in {build}" in daliforge("cache", "prune", "--all").stdout
    build.rmdir()
    assert "Deleted toolchains/gcc" in daliforge("cache", "prune", "--all").stdout


def test_after_fill_a_build_needs_no_network_and_no_home_folder(compilers, tmp_path):
    tiny, served = Tiny.create(tmp_path).without_cached_dali(), tmp_path / "dali"
    tiny.write("dependency/term.h", "#define FROM_HEADER 6\n")
    with tarfile.open(served / "dependency.tar", "w") as archive:
        archive.add(tiny.root / "dependency", "dependency")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=served)
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    fetch = f"include(FetchContent)\nFetchContent_Declare(it URL {url}/dependency.tar)\n"
    fetch += "FetchContent_MakeAvailable(it)\ninclude_directories(${it_SOURCE_DIR})\n"
    tiny.edit("CMakeLists.txt", "daliforge_add", f"{fetch}daliforge_add")
    tiny.write("src/header.h", "#include <term.h>\n")
    del tiny.pin["file"]
    tiny.configure(python=[f"3.{sys.version_info.minor}"])

    error = tiny.build("--offline", status=1)[0]["error"]
    assert "does not have nvidia-dali-cuda130==2.9.0" in error and "cache fill" in error
    tiny.run("cache", "fill", env={"PIP_FIND_LINKS": f"{url}/", "PIP_NO_INDEX": "1"})
    server.shutdown()
    server.server_close()
    homeless = {"HOME": "/dev/null/none", "XDG_CACHE_HOME": "/dev/null/none"}
    assert tiny.value(tiny.build("--offline", env=homeless)[0]) == 6


@pytest.mark.slow
def test_a_user_without_a_home_folder_can_provision(cache):
    stranger = ("unshare", "--user", "--map-user=54321", "env", "-u", "HOME")
    if run(*stranger, "true", status=None).returncode:
        pytest.skip("this machine lets no test take another user's id")
    script = "from daliforge.toolchain import tools, python; python.interpreter('3.11')\n"
    script += "print(tools.build_tools().launcher)"
    assert run(*stranger, sys.executable, "-c", script).stdout.startswith(
        f"{cache}/toolchains/ccache"
    )


def test_an_offline_build_does_not_put_off_the_download_of_ccache(tmp_path, monkeypatch):
    monkeypatch.setenv("DALIFORGE_CACHE", str(tmp_path))
    monkeypatch.delenv(tools.CACHE_VARIABLE, raising=False)
    with Network(offline=True).in_force():
        tools._compiler_cache(log := io.StringIO())
    assert "--offline forbids" in log.getvalue()
    assert not list(tmp_path.rglob("ccache-failed"))
