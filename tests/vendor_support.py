"""What the tests of patches and of vendors share: real CUTLASS, git, and snapshots of trees."""

import zipfile

from support import run

from daliforge.support.files import ensure_folder
from daliforge.support.paths import cache_root
from daliforge.support.pip import pip

GUARDED = (
    "arch/wmma.h",
    "epilogue/warp/fragment_iterator_wmma_tensor_op.h",
    "epilogue/warp/tile_iterator_wmma_tensor_op.h",
)


def headers_of(requirement, marker):
    """The folder `include/` under `marker` in a wheel of the package index, kept in the cache."""

    def fill(folder):
        platform = ["--python-version=3.10", "--platform=manylinux2014_x86_64"]
        pip(["download", "--no-deps", *platform, "-d", folder, requirement])
        (wheel,) = folder.glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            wanted = [name for name in archive.namelist() if name.startswith(f"{marker}/include/")]
            archive.extractall(folder, wanted)
        wheel.unlink()

    return ensure_folder(cache_root() / "test-data" / requirement, fill) / marker / "include"


def cutlass_headers(version):
    return headers_of(f"nvidia-cutlass=={version}", "cutlass_library/source")


def git(folder, *arguments):
    settings = ["user.name=Test", "user.email=test@example.invalid", "protocol.file.allow=always"]
    options = [word for setting in settings for word in ("-c", setting)]
    return run("git", *options, *arguments, cwd=folder).stdout.strip()


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Everything")
    return git(folder, "rev-parse", "HEAD")


def snapshot(tree):
    """Every file's bytes and mode, and every folder, less git's records and ours."""
    records = {".git", ".daliforge-patches"}
    paths = (path for path in tree.rglob("*") if not records & {*path.relative_to(tree).parts})
    return {
        path.relative_to(tree).as_posix(): path.is_file()
        and (path.read_bytes(), path.stat().st_mode)
        for path in paths
    }


def differences(before, after):
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))
