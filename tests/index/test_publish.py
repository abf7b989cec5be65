"""`daliforge publish`, against a real pypiserver and a real devpi."""

import contextlib
import json
from pathlib import Path

import pytest
import requests
from stand_in_indexes import PASSWORD, USER, serving, small_native, small_wheel
from support import daliforge

from daliforge.errors import DaliforgeError
from daliforge.release.publish import upload
from daliforge.release.publish.server import Server

IN_URL = f"{USER}:{requests.utils.quote(PASSWORD, safe='')}"
LOGIN = {"TWINE_USERNAME": USER, "TWINE_PASSWORD": PASSWORD}


def publish(wheels, url, *options, env=LOGIN, status=0):
    done = daliforge("publish", wheels, "--repository-url", url, *options, env=env, status=status)
    assert "s3cr3t" not in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def uploaded(*arguments, **options):
    return json.loads(publish(*arguments, "--json", **options).stdout)["uploaded"]


def test_natives_go_first_a_rerun_sends_nothing_and_other_bytes_are_refused(server, tmp_path):
    shim, native = small_wheel(tmp_path, "first"), small_native(tmp_path, "first")
    assert uploaded(tmp_path, server.upload, "--dry-run") == [native.name, shim.name]
    assert uploaded(tmp_path, server.upload) == [native.name, shim.name]
    assert uploaded(tmp_path, server.upload) == []
    small_wheel(tmp_path, "first", text="rebuilt")
    small_native(tmp_path, "first", "cuda13")
    assert "with different bytes" in publish(tmp_path, server.upload, status=1).stderr
    assert server.filenames("first-cuda13") == []


def test_a_dropped_connection_is_named_and_a_rerun_finishes(servers, tmp_path):
    server, posts = servers["pypiserver"], []
    wheels = [small_native(tmp_path, "cut", name) for name in ("cuda12", "cuda13")]
    shim = small_wheel(tmp_path, "cut")

    def relay_then_hang_up(request):
        if request.command == "POST":
            posts.append(request.rfile.read(int(request.headers["Content-Length"])))
            if len(posts) == 1:
                answer = requests.post(server.upload, posts[0], headers=dict(request.headers))
                request.send_response(answer.status_code)
                request.end_headers()
            return True
        return False

    with serving(tmp_path, relay_then_hang_up) as url:
        message = publish(tmp_path, url, status=1).stderr
    assert f"was dropped while {wheels[1].name} was being sent" in message
    assert server.filenames("cut") == []
    assert uploaded(tmp_path, server.upload) == [wheels[1].name, shim.name]


def test_a_wrong_password_and_a_wrong_url_are_named(server, tmp_path):
    small_wheel(tmp_path, "refused")
    wrong = {**LOGIN, "TWINE_PASSWORD": "s3cr3t-but-wrong"}
    message = publish(tmp_path, server.upload, env=wrong, status=1).stderr
    assert "refused the user name or password (HTTP 40" in message
    message = publish(tmp_path, f"{server.upload}no/such/index/", status=1).stderr
    assert "answered HTTP 40" in message
    assert "Check --repository-url" in message


@pytest.mark.parametrize("place", ["pypirc", "netrc", "url", "nowhere"])
def test_credentials_come_from_the_usual_places(place, servers, tmp_path):
    server, home = servers["pypiserver"], tmp_path / "home"
    wheel = small_wheel(tmp_path, f"from_{place}")
    home.mkdir()
    texts = {
        "pypirc": f"[distutils]\nindex-servers = own\n[own]\nrepository = {server.upload}\n"
        f"username = {USER}\npassword = {PASSWORD}\n",
        "netrc": f"machine 127.0.0.1 login {USER} password {PASSWORD}\n",
    }
    if place in texts:
        (home / f".{place}").write_text(texts[place])
        (home / f".{place}").chmod(0o600)
    url = server.with_password.removesuffix("simple/") if place == "url" else server.upload
    done = publish(wheel, url, env={"HOME": home}, status=int(place == "nowhere"))
    assert ("needs a password" in done.stderr) == (place == "nowhere")
    assert server.filenames(f"from-{place}") == [wheel.name] * (place != "nowhere")


def test_a_broken_pypirc_is_named_without_its_text(servers, tmp_path):
    (tmp_path / ".pypirc").write_text(f"[own]\n{PASSWORD}\n")
    wheel, url = small_wheel(tmp_path, "ops"), servers["devpi"].upload
    assert ".pypirc" in publish(wheel, url, env={"HOME": tmp_path}, status=2).stderr


def test_no_process_has_the_password_in_its_arguments_during_an_upload(tmp_path):
    seen = []

    def look(request):
        if request.command == "POST":
            for process in Path("/proc").glob("[0-9]*/cmdline"):
                with contextlib.suppress(OSError):
                    seen.append(process.read_bytes())
            request.rfile.read(int(request.headers["Content-Length"]))
            request.send_error(400, f"Bad token {PASSWORD}")
        return request.command == "POST"

    with serving(tmp_path, look) as url:
        message = publish(small_wheel(tmp_path, "ops"), url, status=1).stderr
    assert "HTTP 400 (Bad token ****)" in message
    (ours,) = [line for line in seen if url.encode() in line]
    assert PASSWORD.encode() not in ours


def test_overrides_mixed_flavours_and_missing_reports_stop_it_before_any_upload(servers, tmp_path):
    server = servers["devpi"]
    publish(small_wheel(tmp_path, "nvidia_dali_cuda990", "2.4.0"), server.upload)
    small_wheel(tmp_path / "flavour", "nvidia_dali_cuda990", "1.53.0+ppu2.0.0")
    small_native(tmp_path / "override", "gate", overrides={"--arch": "90"})
    small_native(tmp_path / "report", "gate")
    (tmp_path / "report.json").write_text("{}")
    for case, options, status, message in [
        ("flavour", [], 1, "would mix flavours"),
        ("override", [], 1, "built with the override --arch 90"),
        ("report", ["--require-report", tmp_path / "report.json"], 2, "report.json"),
    ]:
        small_wheel(tmp_path / case, "aaa_innocent")
        assert message in publish(tmp_path / case, server.upload, *options, status=status).stderr
    assert server.filenames("aaa-innocent") == []


def relay(server, post):
    """A front for `server`. `post` gets each upload and a function that passes it on."""

    def interfere(request):
        body = request.rfile.read(int(request.headers["Content-Length"] or 0))

        def forward():
            url, headers = server.upload + request.path[1:], dict(request.headers)
            answer = requests.request(request.command, url, data=body, headers=headers)
            return answer.status_code, answer.text

        status, text = post(forward) if request.command == "POST" else forward()
        request.send_response(status)
        request.send_header("Retry-After", "0")
        request.end_headers()
        request.wfile.write(text.encode())
        return True

    return serving(Path("/absent"), interfere)


@pytest.mark.parametrize(
    ("status", "text"),
    [
        (409, "Package already exists!"),
        (400, '{"message": "Validation failed: File name has already been taken"}'),
        (400, "Repository does not allow updating assets: ops"),
        (403, "Not enough permissions to delete/overwrite artifact 'ops'"),
    ],
    ids=["pypiserver", "gitlab", "nexus", "artifactory"],
)
def test_each_servers_reply_to_a_duplicate_is_known(status, text, servers, tmp_path):
    wheel = small_wheel(tmp_path, f"twice_{len(text)}")

    def attempt(post):
        with relay(servers["pypiserver"], post) as url:
            return upload.publish([wheel], Server(url.replace("//", f"//{IN_URL}@")), say=print)

    with pytest.raises(DaliforgeError, match="has a file of that name") as refusal:
        attempt(lambda forward: (status, text))
    assert text in str(refusal.value)
    assert attempt(lambda forward: forward() and (status, text)).checked


def test_a_429_is_retried_and_a_refusal_gives_the_servers_reason(servers, tmp_path):
    wheel, busy = small_wheel(tmp_path, "busy"), [(429, "")] * 2
    with relay(servers["pypiserver"], lambda _: (400, f"No local versions\n{PASSWORD}")) as url:
        assert "No local versions ****" in publish(wheel, url, status=1).stderr
    with relay(servers["pypiserver"], lambda forward: busy.pop() if busy else forward()) as url:
        assert "Uploaded 1 of 1" in publish(wheel, url).stdout
    assert servers["pypiserver"].filenames("busy") == [wheel.name]


def test_success_is_reported_only_for_what_is_then_listed(servers, tmp_path, monkeypatch):
    monkeypatch.setattr(upload, "WAITS", (0,))
    wheels, posts = [small_wheel(tmp_path, "lost"), small_native(tmp_path, "lost")], []
    with relay(servers["pypiserver"], lambda _: posts.append(1) or (200, "Sign in")) as url:
        server = Server(url.replace("//", f"//{IN_URL}@"), f"{url}simple")
        with pytest.raises(DaliforgeError, match=r"accepted lost_cuda12-.*does not list it"):
            upload.publish(wheels, server, say=print)
        assert len(posts) == 1
        assert "but could not check that they arrived" in publish(tmp_path, url).stdout


def test_only_a_tag_that_is_the_version_publishes(servers, tmp_path):
    url, wheel = servers["pypiserver"].upload, small_native(tmp_path, "tagged")
    assert "not the wheels' version, 1.0" in publish(wheel, url, "--tag=v1.1", status=1).stderr
    assert uploaded(wheel, url, "--tag=v1.0") == [wheel.name]
