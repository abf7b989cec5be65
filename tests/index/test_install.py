"""From a private index to a running operator: with pip, with uv, and with the shim's `install`."""

import json
import os
import shlex
import shutil

import pytest
from stand_in_hosts import nvidia_smi
from stand_in_indexes import PASSWORD, USER, serving, small_wheel
from stand_in_vendor import OPERATOR, replace_file, site_packages
from support import PYTHON_TAG, ROOT, Env, daliforge

from daliforge.release.index.update import add_to_index
from daliforge.wheel.archive import write_wheel

SHIM = "daliforge-ops[test]"
OURS = ("daliforge-ops", "daliforge-ops-cuda12")


@pytest.fixture(scope="session")
def published(servers, wheelhouse):
    for server in servers.values():
        login = {"TWINE_USERNAME": USER, "TWINE_PASSWORD": PASSWORD}
        daliforge("publish", wheelhouse, "--repository-url", server.upload, env=login)
    return servers


@pytest.fixture(scope="module")
def offline(wheelhouse, tmp_path_factory):
    """An index with the shim, the newest CUDA 12 and 13 variants, and all that they need."""
    folder = tmp_path_factory.mktemp("offline")
    for wheel in [*wheelhouse.glob("*-none-any.whl"), *wheelhouse.glob("*_cuda1?-*+dali.2.4.0-*")]:
        shutil.copy(wheel, folder)
    daliforge("index", folder, "--out", folder / "index", "--with-dali", cwd=ROOT)
    yield folder / "index" / "simple"
    shutil.rmtree(folder)


@pytest.fixture
def hosts(tmp_path):
    for name, gpu in {"h100": "NVIDIA H100 PCIe", "v100": "Tesla V100-PCIE-16GB"}.items():
        (tmp_path / name).write_text(nvidia_smi("580.65.06", "13.0", gpu))
    return tmp_path


def install(env, *arguments, settings=None, status=0):
    links = {"UV_FIND_LINKS": ",".join(map(str, env.links))}
    command = ("-m", "daliforge_ops", "install", *arguments)
    done = env.run(*command, env=links if settings is None else settings, status=status)
    assert "s3cr3t" not in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def running(env):
    """The target whose operator runs in `env`."""
    env.run("-c", OPERATOR)
    report = json.loads(env.run("-m", "daliforge_ops", "doctor", "--json").stdout)
    return report["variant"].removesuffix(f"-{PYTHON_TAG}")


def installed(env):
    return sorted(path.name for path in site_packages(env).glob("*.dist-info"))


def without_our_wheels(env):
    """An environment's links, less the wheelhouse."""
    return Env(env.root, env.links[1:])


def test_pip_and_its_install_from_each_server(published, offline, make_pip_env, hosts):
    """One environment serves both, because pip takes long to unpack DALI."""
    env = make_pip_env()
    others = [path for path in offline.iterdir() if path.is_dir() and "daliforge" not in path.name]
    links = " ".join(f"{path.as_uri()}/index.html" for path in others)
    for server in published.values():
        settings = {"PIP_INDEX_URL": server.with_password, "PIP_FIND_LINKS": links}
        env.run("-m", "pip", "install", "daliforge-ops[cuda12]", env=settings)
        assert running(env) == "cuda12-dali2.4.0"

        env.run("-m", "pip", "uninstall", "-y", OURS[1])
        output = install(env, "--host", hosts / "h100", settings=settings)
        assert "with pip" in output
        assert "Kept nvidia-dali-cuda120==2.4.0" in output
        assert running(env) == "cuda12-dali2.4.0"
        assert "daliforge-ops-cuda12==0.1.0+" in env.run("-m", "pip", "freeze").stdout.replace(
            "_", "-"
        )
        env.run("-m", "pip", "uninstall", "-y", *OURS)

    # Only the resolver is in question here, so this DALI need be no more than its name.
    older = small_wheel(hosts / "older", "nvidia_dali_cuda120", "1.53.0")
    report = ("--dry-run", "--quiet", "--report", "-", "-f", older.parent)
    report += ("daliforge-ops[cuda12]", "nvidia-dali-cuda120==1.53.0")
    chosen = json.loads(env.run("-m", "pip", "install", *report, env=settings).stdout)["install"]
    assert "0.1.0+dali.1.53.0" in [one["metadata"]["version"] for one in chosen]


def test_uv_pairs_plugin_and_dali(server, published, make_env):
    env = without_our_wheels(make_env())
    index = ("--index", server.with_password)
    env.install(*index, "daliforge-ops[cuda12]")
    assert running(env) == "cuda12-dali2.4.0"
    env.install(*index, "daliforge-ops[cuda12]", "nvidia-dali-cuda120==1.53.0")
    assert running(env) == "cuda12-dali1.53.0"


def test_install_without_pip_chooses_for_a_v100(server, published, make_env, hosts):
    env = without_our_wheels(make_env(SHIM))
    arguments = ("--host", hosts / "v100", "--index-url", server.with_password)
    before = installed(env)
    assert "Would install daliforge-ops-cuda12==0.1.0+dali.2.4.0" in install(
        env, *arguments, "--dry-run"
    )
    assert installed(env) == before
    assert "with uv" in install(env, *arguments)
    assert running(env) == "cuda12-dali2.4.0"


def test_a_public_package_of_the_same_name_cannot_win(wheelhouse, make_pip_env, tmp_path):
    public = [
        small_wheel(tmp_path / "public", "daliforge_ops_cuda12", version, "raise SystemExit(9)")
        for version in ("99", "0.1.0+dali.1.53.0")
    ]
    add_to_index(public, tmp_path / "public")
    add_to_index(sorted(wheelhouse.glob("*.whl")), tmp_path / "ours")
    env = make_pip_env(SHIM, "nvidia-dali-cuda120==1.53.0")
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
            output = install(env, "--index-url", f"{url}simple", settings=settings, status=1)
        assert "has no wheels of daliforge-ops" in output
        with serving(tmp_path / "ours") as url:
            install(env, "--index-url", f"{url}simple", settings=settings)
    assert requested == []
    assert running(env) == "cuda12-dali1.53.0"


def test_the_next_variant_that_fits_is_taken_and_named(wheelhouse, make_env, hosts):
    add_to_index(list(wheelhouse.glob("*+dali.1.53.0-*")), hosts / "index")
    env = without_our_wheels(make_env(SHIM))
    output = install(env, "--host", hosts / "h100", "--index-url", hosts / "index")
    assert (
        f"lacks cuda13-dali2.4.0-{PYTHON_TAG}; the next variant that fits is cuda12-dali1.53.0"
        in output
    )
    assert running(env) == "cuda12-dali1.53.0"


def test_a_dali_without_a_variant_is_replaced_only_when_asked(wheelhouse, make_env, hosts):
    env = make_env(SHIM, "nvidia-dali-cuda120==1.53.0")
    replace_file(site_packages(env) / "nvidia/dali/__init__.py", b"1.53.0", b"1.52.0")
    arguments = ("--host", hosts / "h100", "--index-url", wheelhouse)
    output = install(env, *arguments, status=1)
    assert "has no variant for the installed nvidia-dali-cuda120 1.52.0" in output
    install(env, *arguments, "--variant", output.split()[-1])
    assert running(env) == "cuda12-dali2.4.0"


def test_the_rebuild_for_the_installed_dali_is_taken(wheelhouse, make_env, tmp_path):
    """Build 2 was linked to another libdali.so than build 1 was, and than is installed."""
    (native,) = wheelhouse.glob(f"*_cuda13-*+dali.2.4.0-{PYTHON_TAG}-*")
    numbered = [native.name.replace("2.4.0-", f"2.4.0-{number}-") for number in (1, 2)]
    shutil.unpack_archive(native, tmp_path / "files", "zip")
    replace_file(next(tmp_path.glob("files/*/manifest.json")), b'"build_id": "', b'"build_id": "00')
    add_to_index([write_wheel(tmp_path / "files", tmp_path / numbered[1])], tmp_path)
    env = make_env(SHIM, "nvidia-dali-cuda130==2.4.0")
    with serving(tmp_path) as url:
        assert "is not the build" in install(env, "--index-url", f"{url}simple", status=1)
        add_to_index([shutil.copyfile(native, tmp_path / numbered[0])], tmp_path)
        assert "Kept nvidia-dali-cuda130" in install(env, "--index-url", f"{url}simple")
    assert running(env) == "cuda13-dali2.4.0"


@pytest.mark.parametrize("pip", [False, True], ids=["uv", "pip"])
def test_changing_cuda_major_offline_removes_nothing_until_all_is_downloaded(
    pip, offline, make_env, make_pip_env
):
    env = (make_pip_env if pip else make_env)(SHIM, "daliforge-ops-cuda12==0.1.0+dali.2.4.0")
    before, missing = installed(env), {"nvimgcodec"}

    def withhold(request):
        if any(word in request.path for word in missing) and ".whl" in request.path:
            request.send_error(404)
            return True
        return False

    with serving(offline.parent, withhold) as url, serving(env.root) as empty:
        # The configured indexes have nothing, as on a cluster without a way out.
        settings = dict.fromkeys(
            ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX"], empty
        )
        settings["UV_CACHE_DIR"] = env.root / "cache"
        arguments = ("--variant", "cuda13", "--index-url", f"{url}simple")
        assert "nvimgcodec" in install(env, *arguments, settings=settings, status=1)
        assert installed(env) == before
        missing.clear()
        output = install(env, *arguments, settings=settings)
    assert "Removed nvidia-dali-cuda120" in output
    assert running(env) == "cuda13-dali2.4.0"
    assert not [name for name in installed(env) if "cuda12" in name or "codec_cu12" in name]
    shutil.rmtree(env.root)


def test_each_failure_of_an_index_is_named_and_changes_nothing(
    published, wheelhouse, make_env, tmp_path, monkeypatch
):
    monkeypatch.setenv("PIP_RETRIES", "1")
    env, server = make_env(SHIM), published["pypiserver"]
    before = installed(env)

    def failure(url, status=1):
        return install(env, "--variant", "cuda12", "--index-url", url, status=status)

    assert "needs a password (HTTP 401)" in failure(server.simple)
    wrong = server.with_password.replace("s3cr3t", "s3cr3t-not")
    assert "refused the user name or password (HTTP 403)" in failure(wrong)
    assert "HTTP 404" in failure(f"{published['devpi'].upload}typo/+simple/")
    assert "malformed" in failure(server.simple.replace("//", f"//{USER}:{PASSWORD}@"), status=2)

    add_to_index(sorted(wheelhouse.glob("*cuda12*")), tmp_path)

    def cut_short(request):
        if request.path.endswith(".whl"):
            request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 9000\r\n\r\nPK")
        return request.path.endswith(".whl")

    for interfere in (cut_short, lambda request: True):
        with serving(tmp_path, interfere) as url:
            assert "was dropped" in failure(f"{url}simple")
    assert "No connection to" in failure(f"{url}simple")
    for wheel in tmp_path.rglob("*.whl"):
        os.truncate(wheel, 1000)
    assert "the file on the index is damaged" in failure(tmp_path)
    assert installed(env) == before


def test_install_does_not_guess(make_env, monkeypatch, tmp_path):
    for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    env = make_env("daliforge-ops")
    (tmp_path / "laptop").write_text("nvidia-smi: command not found")
    assert "no usable GPU" in install(env, "--host", tmp_path / "laptop", status=1)
    add_to_index([small_wheel(tmp_path, "daliforge_ops")], tmp_path / "index")
    output = install(env, "--variant", "cuda12", "--index-url", tmp_path / "index", status=1)
    assert f"`daliforge build --only cuda12-dali2.4.0-{PYTHON_TAG}`" in output
    command = env.run("-m", "daliforge_ops", "test", status=1).stderr.splitlines()[-1]
    assert shlex.split(command)[:-1] == ["uv", "pip", "install", "--python", str(env.python)]
    assert "No index was given" in install(env, "--variant", "cuda12", status=2)
