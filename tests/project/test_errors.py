"""What the system refuses reaches the user as a cause and a cure."""

import errno
import os

import pytest
from support import daliforge

from daliforge.errors import from_os_error


@pytest.mark.parametrize(
    ("code", "fix"),
    [(errno.ENOSPC, "Free some space"), (errno.EROFS, "permissions"), (errno.ELOOP, "the path")],
)
def test_an_os_error_names_the_file_and_a_cure(code, fix):
    error = from_os_error(OSError(code, os.strerror(code), "draft", None, "final"))
    assert error.cause == f"{os.strerror(code)}: draft to final"
    assert fix in error.fix


def test_a_build_refuses_a_url_as_its_output(small_project):
    done = daliforge("build", "--out", "s3://bucket/wheels", cwd=small_project, status=2)
    assert "--out is a URL" in done.stderr
    assert not (small_project / "s3:").exists()
