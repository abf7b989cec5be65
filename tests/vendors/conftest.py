"""Stand-ins for what cannot be had: T-Head's SDK and index, and DALI's source."""

import shlex
import shutil
from pathlib import Path

import pytest
from vendor_support import commit_all, cutlass_headers, git

from daliforge.toolchain import conda
from daliforge.toolchain.cuda import pinned_toolkit

MINI = Path(__file__).parent / "mini"

# The PPU's nvcc names NVIDIA, takes clang's host flags and defines __HGGCCC__. So does this one.
NVCC = """\
#!/bin/sh
echo "$*" >> {calls}
case "$STALL:$*" in /*kernel.cu*)
  for word; do [ "$previous" = -o ] && head -c 100 /bin/sh > "$word"; previous=$word; done
  touch "$STALL"
  exec sleep 60
esac
exec {nvcc} -ccbin {clang} -D__HGGCCC__ "$@"
"""


@pytest.fixture(scope="session")
def ppu_sdk(tmp_path_factory):
    """With STALL set to a path, its nvcc half-writes kernel.cu.o, makes that file and waits."""
    sdk = tmp_path_factory.mktemp("PPU_SDK")
    spec = "clang-19[version='==19.1.7', build='default_*']"  # nvcc 12 takes no later one.
    clang = conda.environment("clang-19", specs=[spec]).prefix / "bin" / "clang++-19"
    paths = {"nvcc": pinned_toolkit(12).nvcc, "clang": clang, "calls": sdk / "calls"}
    nvcc = sdk / "CUDA_SDK" / "bin" / "nvcc"
    nvcc.parent.mkdir(parents=True)
    nvcc.write_text(NVCC.format(**{name: shlex.quote(str(path)) for name, path in paths.items()}))
    nvcc.chmod(0o755)
    return sdk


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
