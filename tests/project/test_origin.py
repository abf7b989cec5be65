"""A new project requires the toolkit from where it came, in words that every installer takes."""

import json
import sys

import pytest
from support import run, uv
from vendor_support import git

from daliforge import __version__
from daliforge.errors import UsageError
from daliforge.scaffold.new import create_project
from daliforge.support.toml import read_toml

GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc"}}
# Builds an empty package of the name that pyproject.toml gives.
BACKEND = """
import zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    name = "NAME-1-py3-none-any.whl"
    metadata = "Metadata-Version: 2.1\\nName: NAME\\nVersion: 1"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("NAME-1.dist-info/METADATA", metadata)
        wheel.writestr("NAME-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("NAME-1.dist-info/RECORD", "")
    return name
"""


@pytest.fixture
def required(tmp_path, monkeypatch):
    """What `new` writes when the installer recorded this origin."""

    def new(origin):
        info = tmp_path / "site" / "daliforge-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Name: daliforge\nVersion: 1\n")
        if origin:
            (info / "direct_url.json").write_text(json.dumps(origin))
        monkeypatch.syspath_prepend(info.parent)
        create_project(tmp_path / "demo-ops")
        (one,) = read_toml(tmp_path / "demo-ops" / "pyproject.toml")["build-system"]["requires"]
        return one

    return new


@pytest.mark.parametrize(
    ("url", "more", "wanted"),
    [
        ('file:///a%20b/my_ops"', {}, "file:///a%20b/my_ops%22"),
        ("file:/d-1+x.whl", {}, "file:///d-1+x.whl"),
        ("file:///a b;c@d", GIT, "git+file://localhost/a%20b%3Bc%40d@abc"),
        ("https://h.example/d", GIT, "git+https://h.example/d@abc"),
        ("ssh://git@h.example:22/~me/d", GIT, "git+ssh://git@h.example:22/~me/d@abc"),
        ("ssh://me:secret@h.example/d", GIT, "git+ssh://me@h.example/d@abc"),
        ("https://secret@h.example/d", GIT, "git+https://h.example/d@abc"),
        ("https://me:se@cret@h.example/a%2Fb.whl", {}, "https://h.example/a%2Fb.whl"),
        ("https://h.example/d.zip?sha=v1&private_token=s", {}, "https://h.example/d.zip?sha=v1"),
        (
            "https://h.example/d.zip",
            {"subdirectory": "d"},
            "https://h.example/d.zip#subdirectory=d",
        ),
    ],
)
def test_the_url_is_valid_and_has_no_password(required, url, more, wanted):
    assert required({"url": url, **more}) == f"daliforge @ {wanted}"


def test_only_a_toolkit_from_an_index_is_required_by_name(required):
    assert required(None) == f"daliforge>={__version__}"


def test_a_subdirectory_that_no_requirement_can_name_is_refused(required, tmp_path):
    with pytest.raises(UsageError, match="'my tools'"):
        required({"url": "https://h.example/d", "subdirectory": "my tools", **GIT})
    assert not (tmp_path / "demo-ops").exists()


def write_package(folder, name, requires):
    folder.mkdir(parents=True)
    (folder / "backend.py").write_text(BACKEND.replace("NAME", name))
    (folder / "pyproject.toml").write_text(
        f"[build-system]\nrequires = {json.dumps(requires)}\n"
        'build-backend = "backend"\nbackend-path = ["."]\n'
    )


@pytest.mark.slow
def test_an_old_pip_and_uv_get_the_toolkit_from_a_local_repository(required, tmp_path):
    repository, old = tmp_path / "my clone", tmp_path / "old"
    write_package(repository / "tools", "daliforge", [])
    for command in (["init"], ["add", "."], ["commit", "-m", "A stand-in"]):
        git(repository, *command)
    uv("pip", "install", "--python", sys.executable, "--target", old, "pip==23.2.1")
    pip = (sys.executable, old / "pip", "install", "--no-index", "--no-cache-dir", "--target")
    run(*pip, tmp_path / "first", f"git+{repository.as_uri()}#subdirectory=tools")
    (origin,) = tmp_path.glob("first/*/direct_url.json")
    write_package(tmp_path / "user", "user", [required(json.loads(origin.read_text()))])
    run(*pip, tmp_path / "by-pip", tmp_path / "user")
    uv(
        "build",
        "--wheel",
        "--no-cache",
        "--no-index",
        "--python",
        sys.executable,
        tmp_path / "user",
    )
