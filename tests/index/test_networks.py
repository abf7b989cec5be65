"""`install` reaches an index wherever pip does, and says truly why when it cannot."""

import base64
import shutil
import ssl
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest
import trustme
from stand_in_hosts import tool
from stand_in_indexes import PASSWORD, USER, serving
from support import run

from daliforge.release.index.update import add_to_index
from daliforge.wheel.archive import write_wheel

BOTH = pytest.mark.parametrize("node", ["uv", "pip"], indirect=True)
PIP = pytest.mark.parametrize("node", ["pip"], indirect=True)
FOUND = "Would install daliforge-ops-cuda13"


def reply(request, status, body=b"", **headers):
    request.send_response(status)
    for name, value in {"Content_Length": len(body), **headers}.items():
        request.send_header(name.replace("_", "-"), value)
    request.end_headers()
    request.wfile.write(body)
    return True


@BOTH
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
    token = f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}"

    def guard(request):
        return request.headers["Authorization"] != token and reply(request, 401)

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


@PIP
def test_pips_proxy_is_used(node, tmp_path):
    def relay(request):
        request.path = urlsplit(request.path).path

    with serving(tmp_path / "nothing") as direct, serving(node.site, relay) as proxy:
        (tmp_path / "pip.conf").write_text(f"[global]\nproxy = {proxy}\n")
        arguments = {"index": f"{direct}simple", "PIP_CONFIG_FILE": tmp_path / "pip.conf"}
        assert FOUND in node.install("--dry-run", **arguments)


@PIP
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
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with serving(node.site, tls=context) as url:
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
