"""A password in a URL reaches its server, and no file."""

import base64
import io
import json
import os
import tarfile

import pytest
from stand_in_indexes import serving
from support import daliforge, run

from daliforge.builder.dali_source import checkout
from daliforge.builder.dali_source.runner import Runner
from daliforge.errors import DaliforgeError
from daliforge.support.files import file_sha256
from daliforge.support.process import redacted
from daliforge.toolchain import conda

LOGIN = "ci:S3CRET%2F%40"
HEADER = "Basic " + base64.b64encode(b"ci:S3CRET/@").decode()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DALIFORGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def leaks(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if b"S3CRET" in path.read_bytes()]


def needing_login(request):
    if refused := request.headers["Authorization"] != HEADER:
        request.send_response(401)
        request.send_header("WWW-Authenticate", "Basic")
        request.end_headers()
    return refused


def write_channel(folder):
    """With one package, `thing`, which has one file."""
    record = {"name": "thing", "version": "1", "build": "0", "build_number": 0, "subdir": "noarch"}
    files = {"info/index.json": json.dumps(record), "info/files": "it.txt\n", "it.txt": "here"}
    package = folder / "noarch" / "thing-1-0.tar.bz2"
    package.parent.mkdir(parents=True)
    with tarfile.open(package, "w:bz2") as archive:
        for name, text in files.items():
            (member := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    listing = {"packages": {package.name: {**record, "sha256": file_sha256(package)}}}
    package.with_name("repodata.json").write_text(json.dumps(listing))


@pytest.mark.parametrize(
    ("login", "path"), [(f"{LOGIN}@", "mirror"), ("", "t/S3CRET/mirror")], ids=["login", "token"]
)
def test_a_conda_channel(login, path, cache, tmp_path, monkeypatch):
    write_channel(tmp_path / "served" / path)
    with serving(tmp_path / "served", lambda request: login and needing_login(request)) as url:
        monkeypatch.setenv("DALIFORGE_CONDA_CHANNEL", url.replace("//", f"//{login}") + path)
        prefix = conda.environment("thing", specs=["thing"]).prefix
        (tmp_path / "served" / path / "noarch/repodata.json").unlink()
        with pytest.raises(DaliforgeError) as failure:
            conda.environment("other", specs=["other"])
    assert (prefix / "it.txt").read_text() == "here"
    assert leaks(cache) == [] and "S3CRET" not in str(failure.value)


def test_a_malformed_conda_channel_is_not_quoted(cache, monkeypatch):
    monkeypatch.setenv("DALIFORGE_CONDA_CHANNEL", "http://ci:S3CRET/x@127.0.0.1/mirror")
    with pytest.raises(DaliforgeError, match="DALIFORGE_CONDA_CHANNEL is a malformed") as failure:
        conda.environment("thing", specs=["thing"])
    assert "S3CRET" not in str(failure.value)


def test_a_git_server_with_submodules(tmp_path):
    def git(name, *words):
        who = ("-c", "user.name=a", "-c", "user.email=a@b", "-c", "protocol.file.allow=always")
        run("git", "-C", tmp_path / "served" / name, *who, *words)

    for name in ("part", "main"):
        (tmp_path / "served" / name).mkdir(parents=True)
        (tmp_path / "served" / name / "file").write_text(name)
        git(name, "init")
        if name == "main":
            git(name, "submodule", "add", "../part")
        git(name, "add", ".")
        git(name, "commit", "-m", "First")

    def backend(request):
        """git's own server, since a shallow fetch needs more than static files."""
        if not needing_login(request):
            path, _, query = request.path.partition("?")
            (tmp_path / "body").write_bytes(
                request.rfile.read(int(request.headers["Content-Length"] or 0))
            )
            env = {"GIT_PROJECT_ROOT": tmp_path / "served", "GIT_HTTP_EXPORT_ALL": "1"}
            env |= {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": request.command}
            env["CONTENT_TYPE"] = request.headers["Content-Type"] or ""
            run("sh", "-c", "git http-backend <body >reply", cwd=tmp_path, env=env)
            request.wfile.write(b"HTTP/1.0 200 OK\r\n" + (tmp_path / "reply").read_bytes())
        return True

    work, said = tmp_path / "work", []
    work.mkdir()
    with serving(tmp_path, backend) as url, (work / "log").open("w") as log:
        source = url.replace("//", f"//{LOGIN}@") + "main"
        for runner in (Runner(work, said.append), Runner(work, said.append, log)):
            checkout._fetched("fetch", source, "HEAD", work / "DALI", runner)
    assert (work / "DALI/part/file").read_text() == "part"
    assert leaks(work) == [] and "S3CRET" not in "".join(said)


def test_passwords_leave_an_existing_cache(cache):
    url = f"https://{LOGIN}@mirror.invalid/forge/"
    files = {
        "conda/repodata/aa.info.json": json.dumps({"url": url}),
        "conda/repodata/aa.json": "{}",
        "conda/repodata/bb.shards-cache-v1": "\x01https://mirror.invalid/t/S3CRET/forge/",
        "conda/repodata/cc.info.json": json.dumps({"url": "https://mirror.invalid/forge/"}),
        "toolchains/gcc/conda-meta/gcc.json": json.dumps({"channel": url, "name": "gcc"}),
        "toolchains/ccache-failed": f"Could not reach {url}",
        "logs/ops/cuda13.log": f"error: {url}",
        "dali-source/one/DALI/.git/modules/a/b/config": f"url = {url}",
    }
    cache.mkdir(exist_ok=True)
    daliforge("cache", "list")  # An earlier release may go on writing to a cache that was clean.
    for name, text in files.items():
        (cache / name).parent.mkdir(parents=True, exist_ok=True)
        (cache / name).write_text(text)
        os.utime(cache / name, (0, 0))  # As when CI restores it.
    daliforge("cache", "list")
    assert leaks(cache) == []
    assert [path.name for path in (cache / "conda/repodata").iterdir()] == ["cc.info.json"]
    record = json.loads((cache / "toolchains/gcc/conda-meta/gcc.json").read_text())
    assert record == {"channel": "https://mirror.invalid/forge/", "name": "gcc"}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("http://ci:a/b@host/x", "http://****@host/x"),
        ("https://host/t/abc/forge", "https://host/t/****/forge"),
        ("git+https://host:8443/x.git@v1", "git+https://host:8443/x.git@v1"),
    ],
)
def test_what_a_log_shows_of_a_url(text, shown):
    assert redacted(text) == shown
