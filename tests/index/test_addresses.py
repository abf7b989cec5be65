"""An index's address, as users type it. No test here opens a connection."""

import pytest

from daliforge.runtime.contract.errors import DaliforgeError, UsageError
from daliforge.runtime.install.index_client import Index


@pytest.mark.parametrize(
    ("given", "url"),
    [
        (" https://index.invalid/simple \r\n", "https://index.invalid/simple/"),
        ("https://me:p%2Fw@index.invalid/a b/包", "https://index.invalid/a%20b/%E5%8C%85/"),
        (
            "https://index.invalid/feed@Release/+simple/",
            "https://index.invalid/feed@Release/+simple/",
        ),
        ("file:/srv/me@home/simple", "file:///srv/me@home/simple/"),
        ("~/wheels", "file:///somewhere/wheels/"),
    ],
)
def test_what_is_meant_is_read(given, url, monkeypatch):
    monkeypatch.setenv("HOME", "/somewhere")
    assert Index(given).url == url


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("index.invalid/simple", "neither a folder nor a URL"),
        ("me:s3cr3t@index.invalid/simple", "neither a folder nor a URL"),
        ("me:a/s3cr3t@index.invalid/simple", "neither a folder nor a URL"),
        ("https://me:12/s3cr3t@index.invalid/simple", "malformed"),
        ("https://first.last:/s3cr3t@index.invalid/simple", "malformed"),
        ("https://me:a@b/s3cr3t@index.invalid/simple", "malformed"),
        ("https://s3cr3t#1@index.invalid/simple", "malformed"),
    ],
)
def test_a_mistyped_address_is_refused_without_its_password(given, message):
    with pytest.raises(UsageError, match=message) as refusal:
        Index(given)
    assert "s3cr3t" not in str(refusal.value)


def test_a_folder_may_be_named_like_a_server_and_a_file_is_no_index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wheels.v2").mkdir()
    (tmp_path / "ops.whl").touch()
    assert Index("wheels.v2").folder == tmp_path / "wheels.v2"
    with pytest.raises(DaliforgeError, match=r"ops\.whl is not a folder"):
        Index("ops.whl").links("ops")
