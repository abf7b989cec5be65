"""`install` reaches an index wherever pip does, and says truly why when it cannot."""

import base64
import shutil
import ssl
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest
import trustme
from stand_in_hosts import tool
from stand_in_indexes import PASSWORD, USER, serving, small_wheel
from support import run

from daliforge.release.index.update import add_to_index
from daliforge.support.pip import pip
from daliforge.wheel.archive import write_wheel

pytestmark = pytest.mark.slow
BOTH = pytest.mark.parametrize("node", ["uv", "pip"], indirect=True)
PIP = pytest.mark.parametrize("node", ["pip"], indirect=True)
EVERY_PIP = pytest.mark.parametrize("node", ["oldest pip", "pip"], indirect=True)
FOUND = "Would install daliforge-ops-cuda13"


def reply(request, status, body=b"", **headers):
    request.send_response(status)
    for name, value in {"Content_Length": len(body), **headers}.items():
        request.send_header(name.replace("_", "-"), value)
    request.end_headers()
    request.wfile.write(body)
    return True


def guard(request):
    token = f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}"
    return request.headers["Authorization"] != token and reply(request, 401)


def untrusted():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    return context


def files_with_the_password(folder):
    forms = (b"s3cr3t", base64.b64encode(f"{USER}:{PASSWORD}".encode()))
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if any(form in path.read_bytes() for form in forms)]


@pytest.mark.parametrize("node", ["uv", "oldest pip", "pip"], indirect=True)
def test_busy_answers_are_retried_and_a_cut_download_is_resumed(node):
    seen, ranges = Counter(), []

    def flaky(request):
        seen[request.path] += 1
        if not request.path.endswith(".whl"):
            status = {1: 503, 2: 502, 3: 429}.get(seen[request.path])
            return status and reply(request, status)
        content = (node.site / unquote(request.path[1:])).read_bytes()
        if seen[request.path] == 1:
            return reply(request, 200, content[:-99], Content_Length=len(content))
        ranges.append(int(request.headers.get("Range", "=0-").split("=")[1][:-1]))
        return reply(request, 206 if ranges[-1] else 200, content[ranges[-1] :])

    add_to_index([node.native(kernel="".join(map(str, range(99999))), build=1)], node.site)
    with serving(node.site, flaky) as url:
        assert FOUND in node.install("--dry-run", index=f"{url}simple")
    assert ranges[0] > 0
    with serving(node.site, lambda request: reply(request, 503)) as url:
        assert "503" in node.install(index=f"{url}simple", status=1, PIP_RETRIES="1")


def test_a_403_for_a_missing_page_is_not_a_wrong_password(node):
    for folder in node.site.glob("simple/nvidia-*"):
        shutil.rmtree(folder)

    def like_s3(request):
        return not (node.site / unquote(request.path[1:])).exists() and reply(request, 403)

    with serving(node.site, like_s3) as url:
        output = node.install(index=f"{url}typo", status=1)
        assert "needs a password (HTTP 403)" in output
        assert "S3 and CloudFront also give this answer" in output
        assert "Installed nvidia-dali-cuda130" in node.install(index=f"{url}simple")


@BOTH
def test_the_keyring_is_asked(node, tmp_path):
    tool(tmp_path / "bin/keyring", "")
    (tmp_path / "bin/keyring").write_text(f"""#!/bin/sh
case "$*" in
*json*) echo '{{"username": "{USER}", "password": "{PASSWORD}"}}';;
*) echo '{PASSWORD}';;
esac
""")
    with serving(node.site, guard) as url:
        index = f"{url}simple".replace("//", f"//{USER}@")
        path = {"PATH": str(tmp_path / "bin")}
        assert FOUND in node.install("--dry-run", index=index, **path)
        assert FOUND in node.install(
            "--dry-run", index=index, PIP_KEYRING_PROVIDER="subprocess", **path
        )
        refused = node.install(index=index, PIP_KEYRING_PROVIDER="disabled", status=1, **path)
        if (node.packages / "pip").exists():  # pip itself fetches DALI's requirements.
            assert "Installed nvidia" in node.install(index=index, PIP_INDEX_URL=index, **path)
    assert "HTTP 401" in refused


@pytest.mark.parametrize("node", ["oldest pip", "pip 23.0", "pip"], indirect=True)
def test_pips_keyring_module_serves_both_the_index_and_pips_downloads(node):
    with serving(node.site, guard) as url:
        assert "needs a password (HTTP 401)" in node.install(index=f"{url}simple", status=1)
        (node.packages / "keyring.py").write_text(
            "import types\ndef get_credential(url, user):\n"
            f"    return types.SimpleNamespace(username={USER!r}, password={PASSWORD!r})\n"
        )
        node.install(index=f"{url}simple", PIP_INDEX_URL=f"{url}simple")
    assert node.faults() == []


@EVERY_PIP
def test_the_install_section_of_pips_configuration_counts(node, tmp_path):
    for folder in node.site.glob("simple/nvidia-*"):
        shutil.rmtree(folder)
    del node.settings["PIP_INDEX_URL"]
    with serving(node.usual, tls=untrusted()) as url:
        (tmp_path / "pip.conf").write_text(
            f"[global]\nquiet = 1\nindex-url = {url}nothing\nextra-index-url = {url}nothing\n"
            f"[install]\nindex-url = {url}simple\ntrusted-host =\n  localhost\n  127.0.0.1\n"
        )
        node.install(PIP_CONFIG_FILE=tmp_path / "pip.conf")
    assert node.faults() == []


@pytest.mark.parametrize(
    ("node", "variable"),
    [("uv", "UV_DEFAULT_INDEX"), ("uv", "UV_INDEX"), ("pip", "UV_DEFAULT_INDEX")],
    indirect=["node"],
)
def test_uvs_named_indexes_have_their_logins_which_reach_no_file(node, variable, tmp_path):
    del node.settings["PIP_INDEX_URL"]
    login = {"UV_INDEX_OUR_CORP_USERNAME": USER, "UV_INDEX_OUR_CORP_PASSWORD": PASSWORD}
    command = ("install", "--variant", "cuda13-dali2.4.0")
    with serving(node.site, guard) as url:
        others = f"torch={node.usual.as_uri()}/simple " * (variable == "UV_INDEX")
        node.settings |= {variable: f"{others}our-corp={url}simple", "PIP_LOG": tmp_path / "log"}
        assert "needs a password" in node.shim(*command, status=1)
        assert FOUND in node.install("--dry-run", index=f"{url}simple/", **login)
        node.shim(*command, **login)
    assert node.faults() == []
    assert files_with_the_password(tmp_path) == []


@pytest.mark.parametrize("place", ["UV_DEFAULT_INDEX", "UV_INDEX", "pip.conf"])
def test_the_toolkit_downloads_with_the_same_settings(place, tmp_path, monkeypatch):
    add_to_index([small_wheel(tmp_path, "tool")], tmp_path / "site")
    for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "UV_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    with serving(tmp_path / "site", lambda one: place != "pip.conf" and guard(one)) as url:
        nothing = f"index-url = {tmp_path.as_uri()}\nextra-index-url = {tmp_path.as_uri()}"
        own = f"[install]\nindex-url = {url}simple\n" * (place == "pip.conf")
        (tmp_path / "pip.conf").write_text(f"[global]\n{nothing}\n{own}")
        settings = {"UV_INDEX_CORP_USERNAME": USER, "UV_INDEX_CORP_PASSWORD": PASSWORD}
        settings |= {"UV_DEFAULT_INDEX": "", "PIP_CONFIG_FILE": tmp_path / "pip.conf"}
        settings |= {place: f"corp={url}simple", "PIP_CACHE_DIR": tmp_path / "cache"}
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
        with (tmp_path / "log").open("w") as log:
            pip(["download", "--dest", tmp_path / "got", "tool"], log)
    assert [path.name for path in (tmp_path / "got").iterdir()] == ["tool-1.0-py3-none-any.whl"]
    assert files_with_the_password(tmp_path) == []


@pytest.mark.parametrize(
    "commands", ["", "def create_command(name):\n    return object()"], ids=["moved", "changed"]
)
def test_a_later_pip_without_the_session_is_named(node, commands):
    (node.packages / "pip/_internal").mkdir(parents=True)
    (node.packages / "pip/__init__.py").write_text("__version__ = '99.0'")
    if commands:
        (node.packages / "pip/_internal/commands.py").write_text(commands)
    with serving(node.site) as url:
        output = node.install(index=f"{url}simple", status=1)
    assert "pip 99.0 lacks the HTTP session" in output
    assert "Use a pip from 21.3 to" in output


@EVERY_PIP
def test_pips_proxy_is_used(node, tmp_path):
    def relay(request):
        request.path = urlsplit(request.path).path

    with serving(tmp_path / "nothing") as direct, serving(node.site, relay) as proxy:
        (tmp_path / "pip.conf").write_text(f"[global]\nproxy = {proxy}\n")
        arguments = {"index": f"{direct}simple", "PIP_CONFIG_FILE": tmp_path / "pip.conf"}
        assert FOUND in node.install("--dry-run", **arguments)


@EVERY_PIP
def test_authorities_client_certificates_and_trusted_hosts(node, tmp_path, monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    client, folder = tmp_path / "client.pem", tmp_path / "authorities"
    authority.issue_cert("node.invalid").private_key_and_cert_chain_pem.write_to_path(client)
    folder.mkdir()
    authority.cert_pem.write_to_path(folder / "ours.pem")
    run("openssl", "rehash", folder)
    with serving(node.site, tls=context) as url:

        def attempt(**settings):
            return node.install("--dry-run", index=f"{url}simple", PIP_RETRIES="0", **settings)

        assert "No trusted connection" in attempt(status=1)
        assert FOUND in attempt(PIP_TRUSTED_HOST="127.0.0.1")
        context.verify_mode = ssl.CERT_REQUIRED
        attempt(PIP_CERT=folder, status=1)
        assert FOUND in attempt(PIP_CERT=folder, PIP_CLIENT_CERT=client)


def test_uvs_insecure_hosts_count_where_there_is_no_pip(node):
    with serving(node.site, tls=untrusted()) as url:
        settings = {"index": f"{url}simple", "UV_HTTP_RETRIES": "0"}
        assert "No trusted connection" in node.install("--dry-run", **settings, status=1)
        assert FOUND in node.install(
            "--dry-run", **settings, UV_INSECURE_HOST="localhost 127.0.0.1"
        )


@PIP
def test_a_sign_in_page_is_called_one(node):
    def sign_in(request):
        page = b'<form><input type="password"></form><a href="/help">Help</a>'
        return reply(request, 200, page, Content_Type="text/html")

    with serving(node.site, sign_in) as portal:
        for interfere in (
            sign_in,
            lambda request: reply(request, 302, Location=f"{portal}login?s3cr3t"),
            lambda request: request.path.endswith(".whl") and sign_in(request),
        ):
            with serving(node.site, interfere) as url:
                assert "a sign-in page" in node.install(index=f"{url}simple", status=1)


def test_without_pip_pythons_own_copy_is_borrowed_from_where_it_is(node):
    with serving(node.site) as url:
        assert "Would install" in node.install("--dry-run", index=f"{url}simple")


def test_a_python_that_bundles_no_pip_gets_one_from_the_index(node, compiled_pip, tmp_path):
    (dist_info,) = compiled_pip.glob("pip-*.dist-info")
    for folder in (dist_info, compiled_pip / "pip"):
        shutil.copytree(folder, tmp_path / "pip" / folder.name)
    wheel = write_wheel(tmp_path / "pip", tmp_path / f"{dist_info.stem}-py3-none-any.whl")
    add_to_index([wheel], node.site)
    (node.packages / "unbundled.pth").write_text(
        "import pathlib; pathlib.Path.glob = lambda folder, pattern, real=pathlib.Path.glob: "
        "iter(()) if pattern == 'pip-*.whl' else real(folder, pattern)\n"
    )
    asked = []
    with serving(node.site, lambda request: asked.append(request.path)) as url:
        assert "with uv" in node.install(index=f"{url}simple")
    assert "/simple/pip/" in asked
    assert not list(node.packages.glob("pip*"))
