"""Stand-ins for what cannot be had: T-Head's SDK and index, and DALI's source."""

import shutil
from pathlib import Path

import pytest
from vendor_support import commit_all, cutlass_headers, git

MINI = Path(__file__).parent / "mini"


@pytest.fixture(scope="session")
def ppu_sdk(builds):
    return builds.ppu_sdk()


@pytest.fixture(scope="session")
def repositories(tmp_path_factory):
    """A folder with DALI (tag v1.44.0), its submodule and DALI_deps. Both have moved on since."""
    root = tmp_path_factory.mktemp("repositories")
    shutil.copytree(MINI, root, dirs_exist_ok=True)
    shutil.copytree(cutlass_headers("3.5.1.0"), root / "cutlass" / "include")
    commit_all(root / "cutlass")
    (root / "DALI" / "DALI_DEPS_VERSION").write_text(commit_all(root / "DALI_deps") + "\n")
    git(root / "DALI", "init", "-q")
    git(root / "DALI", "submodule", "add", "../cutlass", "third_party/cutlass")
    commit_all(root / "DALI")
    git(root / "DALI", "tag", "-am", "Release", "v1.44.0")
    for later in ("DALI/dali/host.cc", "DALI_deps/third_party/answer/answer.c"):
        (root / later).write_text("#error This commit is later than the pinned one.\n")
        commit_all(root / later.partition("/")[0])
    return root
