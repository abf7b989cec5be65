"""From a private index to a working variant: with pip, with uv, and with the shim's `install`."""

import os
import shlex
import shutil

import pytest
from stand_in_hosts import nvidia_smi
from stand_in_indexes import PASSWORD, USER, serving, small_wheel
from stand_in_nodes import VERSION, dali_wheel, native_wheel
from support import PYTHON_TAG, Env, daliforge

from daliforge.release.index.update import add_to_index

pytestmark = pytest.mark.slow
BOTH = pytest.mark.parametrize("node", ["uv", "pip"], indirect=True)
PIP = pytest.mark.parametrize("node", ["pip"], indirect=True)


@pytest.fixture(scope="session")
def published(servers, shim, tmp_path_factory):
    """Each server has the shim, and for CUDA 12 two releases of DALI with their variants."""
    folder = tmp_path_factory.mktemp("published")
    shutil.copy(shim, folder)
    for version in ("1.53.0", "2.4.0"):
        native_wheel(folder, dali_wheel(folder, 12, version))
    for server in servers.values():
        login = {"TWINE_USERNAME": USER, "TWINE_PASSWORD": PASSWORD}
        daliforge("publish", folder, "--repository-url", server.upload, env=login)
    return servers


@pytest.fixture
def hosts(tmp_path):
    for name, gpu in {"h100": "NVIDIA H100 PCIe", "v100": "Tesla V100-PCIE-16GB"}.items():
        (tmp_path / name).write_text(nvidia_smi("580.65.06", "13.0", gpu))
    return tmp_path


def test_a_real_variant_and_its_dali_are_installed_without_a_way_out(demo_wheelhouse, tmp_path):
    site, env = tmp_path / "site", Env.create(tmp_path / "env")
    daliforge("index", demo_wheelhouse, "--out", site, "--with-dali", cwd=demo_wheelhouse.parent)
    env.install(*demo_wheelhouse.glob("*-none-any.whl"))
    with serving(env.root) as empty:
        settings = {"UV_DEFAULT_INDEX": empty, "UV_CACHE_DIR": tmp_path / "cache"}
        env.run("-m", "demo_ops", "install", "--variant=cuda13", "--index-url", site, env=settings)
    env.run("-c", "import demo_ops; demo_ops.load()")


@PIP
def test_pip_and_its_install_from_each_server(server, published, node, hosts):
    node.settings["PIP_INDEX_URL"] = server.with_password

    def pip(*arguments):
        return node.env.run("-m", "pip", *arguments, env=node.settings).stdout

    pip("uninstall", "-y", "daliforge-ops")
    pip("install", "daliforge-ops[cuda12]")
    assert node.variant == "cuda12-dali2.4.0"
    pip("install", "daliforge-ops[cuda12]", "nvidia-dali-cuda120==1.53.0")
    assert node.variant == "cuda12-dali1.53.0"

    pip("uninstall", "-y", "daliforge-ops-cuda12")
    output = node.shim("install", "--host", hosts / "h100")
    assert "with pip" in output
    assert "Kept nvidia-dali-cuda120==1.53.0" in output
    assert node.variant == "cuda12-dali1.53.0"
    assert f"daliforge-ops-cuda12=={VERSION}+" in pip("freeze").replace("_", "-")


def test_uv_pairs_plugin_and_dali(server, published, node):
    index = ("--no-cache", "--default-index", server.with_password)
    node.env.install(*index, "--reinstall", "daliforge-ops[cuda12]")
    assert node.variant == "cuda12-dali2.4.0"
    node.env.install(*index, "daliforge-ops[cuda12]", "nvidia-dali-cuda120==1.53.0")
    assert node.variant == "cuda12-dali1.53.0"


def test_install_without_pip_chooses_for_a_v100(server, published, node, hosts):
    arguments = ("install", "--host", hosts / "v100", "--index-url", server.with_password)
    before, output = node.files(), node.shim(*arguments, "--dry-run")
    assert f"Would install daliforge-ops-cuda12=={VERSION}+dali.2.4.0" in output
    assert "lacks" not in output
    assert node.files() == before
    assert "with uv" in node.shim(*arguments)
    assert node.variant == "cuda12-dali2.4.0"


@PIP
def test_a_public_package_of_the_same_name_cannot_win(node, tmp_path):
    public = [
        small_wheel(tmp_path / "public", "daliforge_ops_cuda13", version)
        for version in ("99", f"{VERSION}+dali.2.4.0")
    ]
    add_to_index(public, tmp_path / "public")
    node.env.install("--no-deps", "--no-cache", *node.wheels.glob("nvidia*13*.whl"))
    requested = []
    with serving(tmp_path / "public", lambda request: requested.append(request.path)) as elsewhere:

        def fall_back(request):
            request.send_response(303)
            request.send_header("Location", elsewhere + request.path[1:])
            request.end_headers()
            return True

        settings = dict.fromkeys(["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"], f"{elsewhere}simple")
        settings["PIP_FIND_LINKS"] = tmp_path / "public"
        with serving(tmp_path, fall_back) as url:
            output = node.install(index=f"{url}simple", status=1, **settings)
        assert "has no wheels of daliforge-ops" in output
        with serving(node.site) as url:
            node.install(index=f"{url}simple", **settings)
    assert (requested, node.kernel) == ([], "first")


def test_the_next_variant_that_fits_is_taken_and_named(node, hosts):
    native_wheel(hosts / "index", dali_wheel(hosts / "index", 12, "1.53.0"))
    output = node.install("--host", hosts / "h100", index=hosts / "index", variant=None)
    assert (
        f"lacks cuda13-dali2.4.0-{PYTHON_TAG}; the next variant that fits is cuda12-dali1.53.0"
        in output
    )
    assert node.variant == "cuda12-dali1.53.0"


def test_a_dali_without_a_variant_is_replaced_only_when_asked(node, hosts):
    node.env.install("--no-deps", dali_wheel(hosts / "older", 12, "1.52.0"))
    output = node.install("--host", hosts / "h100", variant=None, status=1)
    assert "has no variant for the installed nvidia-dali-cuda120 1.52.0" in output
    node.install("--host", hosts / "h100", "--variant", output.split()[-1])
    assert node.variant == "cuda12-dali2.4.0"


def test_the_rebuild_for_the_installed_dali_is_taken(node, tmp_path):
    """Build 2 was linked to another DALI than build 1 was, and than is installed."""
    node.env.install("--no-deps", "--no-cache", *node.wheels.glob("nvidia*13*.whl"))
    add_to_index([node.native(build=2, commit="another")], tmp_path / "index")
    with serving(tmp_path / "index") as url:
        assert "is not the build" in node.install(index=f"{url}simple", variant=None, status=1)
        add_to_index([node.native(build=1)], tmp_path / "index")
        assert "Kept nvidia-dali-cuda130" in node.install(index=f"{url}simple", variant=None)
    assert node.variant == "cuda13-dali2.4.0"


@BOTH
def test_changing_cuda_major_offline_removes_nothing_until_all_is_downloaded(node):
    node.start_with(12)
    before, missing = node.files(), ["nvimgcodec_cu13-", "dali_cuda130-", "ops_cuda13-"]

    def withhold(request):
        return missing and missing[-1] in request.path and not request.send_error(404)

    with serving(node.site, withhold) as url, serving(node.env.root) as empty:
        # The configured indexes have nothing, as on a cluster without a way out.
        node.settings |= dict.fromkeys(["PIP_INDEX_URL", "UV_DEFAULT_INDEX"], empty)
        while missing:
            assert missing[-1] in node.install(index=f"{url}simple", status=1)
            assert node.files() == before
            missing.pop()
        assert "Removed nvidia-dali-cuda120" in node.install(index=f"{url}simple")
    assert node.variant == "cuda13-dali2.4.0"
    assert not list(node.packages.glob("*cu*12*"))


@PIP
def test_each_failure_of_an_index_is_named_and_changes_nothing(published, node):
    node.start_with(13)
    before, server = node.files(), published["pypiserver"]

    def failure(url, status=1):
        return node.install(variant="cuda12", index=url, status=status, PIP_RETRIES="1")

    assert "needs a password (HTTP 401)" in failure(server.simple)
    wrong = server.with_password.replace("s3cr3t", "s3cr3t-not")
    assert "refused the user name or password (HTTP 403)" in failure(wrong)
    assert "HTTP 404" in failure(f"{published['devpi'].upload}typo/+simple/")
    assert "malformed" in failure(server.simple.replace("//", f"//{USER}:{PASSWORD}@"), status=2)

    def cut_short(request):
        if request.path.endswith(".whl"):
            request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 9000\r\n\r\nPK")
        return request.path.endswith(".whl")

    for interfere in (cut_short, lambda request: True):
        with serving(node.site, interfere) as url:
            assert "was dropped" in failure(f"{url}simple")
    assert "No connection to" in failure(f"{url}simple")
    for wheel in node.site.rglob("*.whl"):
        os.truncate(wheel, 100)
    assert "the file on the index is damaged" in failure(node.site)
    assert node.files() == before


def test_install_does_not_guess(node, shim, monkeypatch, tmp_path):
    for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX"):
        monkeypatch.delenv(name, raising=False)
        node.settings.pop(name, None)
    (tmp_path / "laptop").write_text("nvidia-smi: command not found")
    assert "no usable GPU" in node.shim("install", "--host", tmp_path / "laptop", status=1)
    output = node.install(variant="cuda12", index=shim.parent, status=1)
    assert f"`daliforge build --only cuda12-dali2.4.0-{PYTHON_TAG}`" in output
    command = shlex.split(node.shim("test", status=1).splitlines()[-1])
    assert command[:-1] == ["uv", "pip", "install", "--python", str(node.env.python)]
    assert "No index was given" in node.shim("install", "--variant", "cuda12", status=2)
