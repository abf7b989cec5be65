"""Index servers on loopback, real and misbehaving, and small wheels to put on them."""

import base64
import contextlib
import hashlib
import http.server
import json
import re
import socket
import subprocess
import threading
import time
import zipfile
from dataclasses import dataclass

import requests
from support import run

USER, PASSWORD = "ci", "s3cr3t/p@ss"
SERVERS = ("pypiserver[passlib]==2.4.3", "devpi-server==6.22.0")


@dataclass(frozen=True)
class Server:
    upload: str
    simple: str

    @property
    def with_password(self):
        return self.simple.replace("//", f"//{USER}:{requests.utils.quote(PASSWORD, safe='')}@")

    def filenames(self, project):
        page = requests.get(f"{self.simple}{project}/", auth=(USER, PASSWORD))
        return sorted(set(re.findall(r">([^<>]+\.whl)<", page.text)))


@contextlib.contextmanager
def _listening(command, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (folder / "log").open("w") as log:
        arguments = [*command, "--host", "127.0.0.1", "--port", str(port)]
        process = subprocess.Popen(arguments, stdout=log, stderr=log)
    try:
        while process.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        assert process.poll() is None, (folder / "log").read_text()
        yield f"http://127.0.0.1:{port}/"
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def pypiserver(programs, folder):
    """It wants the password for everything, and would let a file be overwritten."""
    digest = base64.b64encode(hashlib.sha1(PASSWORD.encode()).digest()).decode()
    (folder / "passwords").write_text(f"{USER}:{{SHA}}{digest}\n")
    (folder / "wheels").mkdir()
    options = ["-P", folder / "passwords", "-a", "update,download,list", "--overwrite"]
    command = [programs / "pypi-server", "run", folder / "wheels", *options, "--disable-fallback"]
    with _listening(command, folder) as url:
        yield Server(url, f"{url}simple/")


@contextlib.contextmanager
def devpi(programs, folder):
    """At its usual cost, checking a password takes most of each request's time."""
    start = "from devpi_server import auth; auth.pwd_context.update(argon2__memory_cost=64)\n"
    start += "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    python, state = (programs / "python", "-c", start), f"--serverdir={folder / 'state'}"
    run(*python, programs / "devpi-init", state, "--no-root-pypi", "--root-passwd", PASSWORD)
    command = [*python, programs / "devpi-server", state, "--offline-mode"]
    command += ["--argon2-memory-cost=64"]
    with _listening(command, folder) as url:
        root = ("root", PASSWORD)
        requests.put(f"{url}{USER}", json={"password": PASSWORD}, auth=root).raise_for_status()
        index = f"{url}{USER}/ops"
        requests.put(index, json={"bases": []}, auth=root).raise_for_status()
        yield Server(f"{index}/", f"{index}/+simple/")


@contextlib.contextmanager
def serving(folder, interfere=lambda request: False, tls=None):
    """A static web server. `interfere` sees each request first, and says whether it handled it."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=folder)

        def do_GET(self):
            return interfere(self) or super().do_GET()

        def do_POST(self):
            return interfere(self) or self.send_error(404)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def small_wheel(folder, name, version="1.0", text="", headers="", manifest=None):
    stem = f"{name}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{headers}"
    files = {
        f"{name}/__init__.py": text,
        f"{stem}.dist-info/METADATA": metadata,
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{stem}.dist-info/RECORD": "",
        **({f"{name}/manifest.json": json.dumps(manifest)} if manifest else {}),
    }
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as archive:
        for member, content in files.items():
            archive.writestr(zipfile.ZipInfo(member), content)
    return folder / f"{stem}-py3-none-any.whl"


def small_native(folder, shim, platform="cuda12", overrides=(), **dali):
    """A native wheel of the project `shim`, as far as its manifest goes."""
    texts = ["package", "distribution", "variant", "api", "processor"]
    manifest = {
        **dict.fromkeys(texts, ""),
        "format": 1,
        "daliforge": "0.1.0",
        "name": shim,
        "shim_version": "1.0",
        "version": "1.0",
        "platform": platform,
        "python": "3.12",
        "vendor": platform.partition("-")[0],
        "major": 12,
        "overrides": dict(overrides),
        "architectures": {"cubins": [], "ptx": []},
        "dali": {
            "distribution": "nvidia-dali-cuda120",
            "version": "2.4.0",
            "source": "index",
            **dali,
        },
    }
    name = f"{shim}_{platform.replace('-', '_')}"
    return small_wheel(folder, name, "1.0+dali.2.4.0", manifest=manifest)
