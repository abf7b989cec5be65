"""Whatever goes wrong, the cache stays usable and no partial wheel appears."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import run
from tiny import DALI, dali_wheel, private_cache, sha256

BUILD = (sys.executable, "-m", "daliforge", "build")


def assert_only_whole_wheels(folder):
    for wheel in folder.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            assert archive.testzip() is None


@pytest.fixture
def index(tiny, tmp_path):
    """An index on loopback with the DALI wheel. `index.body` is what it sends of it."""
    wheel = dali_wheel(tmp_path / "served")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = f'<a href="/{wheel.name}">{wheel.name}</a>'.encode()
            is_wheel = self.path.endswith(".whl")
            self.send_response(404 if "missing" in self.path else 200)
            self.send_header("Content-Type", "application/zip" if is_wheel else "text/html")
            self.send_header("Content-Length", str(len(server.whole if is_wheel else page)))
            self.end_headers()
            self.wfile.write(server.body if is_wheel else page)

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.whole = server.body = wheel.read_bytes()
    url = f"http://127.0.0.1:{server.server_port}/simple"
    server.env = {"PIP_INDEX_URL": url, "PIP_CONFIG_FILE": os.devnull, "PIP_RESUME_RETRIES": "0"}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    del tiny.pin["file"]
    tiny.configure()
    yield server
    server.shutdown()


def test_a_cut_off_download_and_a_wrong_hash(tiny, index, tmp_path):
    tiny.without_cached_dali()
    index.body = index.whole[:1000]
    (result,) = tiny.build(env=index.env, status=1)
    assert f"Could not download nvidia-dali-cuda130=={DALI}" in result["error"]

    tampered = dali_wheel(tmp_path / "tampered", term=1)
    index.body = tampered.read_bytes()
    (result,) = tiny.build(env=index.env, status=1)
    assert f"has sha256 {sha256(tampered)}, but the pin expects" in result["error"]
    assert not list((tiny.cache / "dali").rglob("*.whl"))
    assert not list(tiny.out.glob("*cuda13*"))

    index.body = index.whole
    assert tiny.value(tiny.build(env=index.env)[0]) == 0


def test_a_pin_without_a_hash_is_locked_on_first_use(tiny, tmp_path):
    del tiny.pin["sha256"]
    tiny.configure()
    lock = tiny.root / "daliforge.lock"
    (result,) = tiny.build("--locked", status=1)
    assert "--locked forbids" in result["error"] and not lock.exists()

    tiny.build()
    assert sha256(next((tmp_path / "dali").iterdir())) in lock.read_text()
    assert tiny.build("--locked")[0]["status"] == "up to date"
    dali_wheel(tmp_path / "dali", term=1)
    assert f"but {lock} expects" in tiny.build(status=1)[0]["error"]


def test_a_deleted_wheel_returns_and_another_releases_hash_is_refused(tiny):
    tiny.build()
    next((tiny.cache / "dali" / sha256(Path(tiny.pin["file"]))).glob("*.whl")).unlink()
    assert tiny.build()[0]["status"] == "up to date"

    tiny.pin["dali"] = "2.10.0"
    tiny.configure(platforms={"cuda13": {"dali": ["2.10.0"]}})
    assert f"belongs to nvidia_dali_cuda130-{DALI}" in tiny.build(status=2)[0]["error"]


def test_a_mirrors_password_is_not_shown(tiny, index, tmp_path):
    tiny.configure(platforms={"cuda11": {"dali": ["1.34.0"]}})
    mirror = f"http://user:SECRET@127.0.0.1:{index.server_port}/missing"
    flags = ("--python", "3.12", "--debian-mirror", mirror)
    (result,) = tiny.build(*flags, env={"DALIFORGE_CACHE": tmp_path / "empty"}, status=1)
    assert "404" in result["error"] and "****@127.0.0.1" in result["error"]
    assert "SECRET" not in result["error"] + Path(result["log"]).read_text()


def test_a_pin_with_the_wrong_abi_is_refused(tiny):
    tiny.pin["cxx11-abi"] = 1
    tiny.configure()
    assert "cxx11-abi = 1, but" in tiny.build(status=2)[0]["error"]


def test_a_kill_at_any_stage(tiny, tmp_path):
    """Only daliforge dies, so that its compilers are still at work when the next build starts."""
    tiny.cache = private_cache(tmp_path / "empty")
    rule = 'why = "t"\nfiles = "dali/term.h"\nline = "#define FROM_DALI 0"\nappend = " + 5"'
    tiny.write("patches/nvidia/series.toml", f"[[patch]]\n{rule}\n")
    stages = [("toolchain", 0), ("fetch", 0), ("patch", 0.01), ("compile", 0.7), ("wheel", 0.02)]
    for stage, delay in [*stages, ("audit", 0)]:
        with subprocess.Popen(
            BUILD, cwd=tiny.root, env=os.environ | tiny.env, stderr=subprocess.PIPE, text=True
        ) as build:
            assert any(line.endswith(f"] {stage}\n") for line in build.stderr)
            time.sleep(delay)
            build.send_signal(signal.SIGKILL)
        assert_only_whole_wheels(tiny.out)
    assert tiny.value() == 5
    assert {path.suffix for path in tiny.out.iterdir()} == {".whl"}


def test_two_builds_share_one_cache(tiny, tmp_path):
    tiny.cache = private_cache(tmp_path / "empty")
    options = {"cwd": tiny.root, "env": os.environ | tiny.env, "stdout": subprocess.PIPE}
    builds = [subprocess.Popen([*BUILD, "--json"], **options) for _ in range(2)]
    results = [json.loads(build.communicate()[0])[0] for build in builds]
    assert sorted(result["status"] for result in results) == ["built", "up to date"]
    assert tiny.value(results[0]) == 0


def test_a_full_disk(tiny, tmp_path):
    """The cache is on a real file system that starts too small, and grows until the build fits."""
    unshare = ("unshare", "--mount", "--map-root-user")
    disk = tmp_path / "disk"
    disk.mkdir()
    if run(*unshare, "mount", "-t", "tmpfs", "none", disk, status=None).returncode:
        pytest.skip("this machine lets no test mount a small file system")
    links = shlex.quote(str(private_cache(tmp_path / "links")))
    script = f"""
        mount -t tmpfs -o size=4k none "$DALIFORGE_CACHE" && cp -a {links}/* "$DALIFORGE_CACHE"
        for size in 16k 200k 500k 2m 200m; do
          mount -o remount,size=$size "$DALIFORGE_CACHE"
          {shlex.join(BUILD)} >/dev/null; echo $?
        done"""
    done = run(*unshare, "sh", "-c", script, cwd=tiny.root, env={"DALIFORGE_CACHE": disk})
    assert done.stdout.split() == ["1", "1", "1", "1", "0"], done.stderr
    assert done.stderr.count("Free some space") == 4, done.stderr
    assert "Traceback" not in done.stderr
    assert_only_whole_wheels(tiny.out)
    assert tiny.value({"wheel": next(tiny.out.glob("*cuda13*"))}) == 0


def test_a_toolchain_that_cannot_be_had_says_what_to_install(tiny, tmp_path):
    (tmp_path / "mirror").mkdir()
    tiny.configure(platforms={"cuda11": {"dali": ["1.34.0"]}, "cuda12": {"dali": ["2.4.0"]}})
    env = {
        "DALIFORGE_CACHE": tmp_path / "empty",
        "DALIFORGE_CONDA_CHANNEL": (tmp_path / "mirror").as_uri(),
    }
    flags = ("--python", "3.12", "--debian-mirror", tmp_path / "mirror")
    old, new = tiny.build(*flags, env=env, status=1)
    assert "--debian-mirror" in old["error"] and "install NVIDIA's CUDA 11 toolkit" in old["error"]
    assert "conda-forge" in new["error"] and "install NVIDIA's CUDA 12 toolkit" in new["error"]
    assert not [path for path in (tmp_path / "empty" / "toolchains").iterdir() if path.is_dir()]
