"""Get DALI and DALI_deps: from git at one commit with their submodules, or from a folder."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from daliforge.builder.dali_source.job import Job, upstream
from daliforge.builder.dali_source.runner import Runner
from daliforge.errors import DaliforgeError, UsageError
from daliforge.runtime.contract.text import decode_text
from daliforge.support.files import key_of
from daliforge.support.passwords import without_login
from daliforge.support.paths import cache_root
from daliforge.support.process import CommandError, redacted, run

# CV-CUDA's LFS objects are test data, and stubs that the configure stage turns off.
GIT_ENV = {"GIT_LFS_SKIP_SMUDGE": "1", "GIT_TERMINAL_PROMPT": "0"}
UNKNOWN_COMMIT = "0" * 40


@dataclass(frozen=True)
class Checkout:
    """A source tree, which is never modified."""

    folder: Path
    commit: str
    key: str
    """A key that changes whenever its files may have changed."""
    names: Sequence[str] = ()
    """Its files and links, except for git's own files and build folders."""


def dali_checkout(job: Job, runner: Runner) -> Checkout:
    if isinstance(job.source, Path):
        return _local(job.source, job)
    return _fetched("fetch", job.source, _dali_commit(job, runner), job.work / "DALI", runner)


def deps_checkout(job: Job, dali: Checkout, runner: Runner) -> Checkout | None:
    """DALI_deps at the commit that DALI names; None if there is nothing to build."""
    commit = _deps_commit(dali, runner)
    if job.options.deps_prefix or not (commit or job.options.deps_source):
        return None
    if not isinstance(job.deps_source, Path):
        folder = job.work / "DALI_deps"
        return _fetched("fetch-deps", job.deps_source, commit or "HEAD", folder, runner)
    deps = _local(job.deps_source, job)
    if commit and deps.commit not in (commit, UNKNOWN_COMMIT) and dali.folder.is_dir():
        runner.note(f"{deps.folder} is at {deps.commit}; this DALI expects {commit}.")
    return deps


def copy_tree(checkout: Checkout, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    for name in checkout.names:
        _copy(checkout.folder / name, target / name)


def update_tree(source: Path, target: Path, package: Path) -> None:
    """Move only the changed files into `target`, so that make recompiles nothing else.

    DALI copies headers and Python files into `package` but never deletes them, so we do that here.
    """
    names = set(_walk(source))
    for name in set(_walk(target)) - names:
        copies = (
            "nvidia/dali/include/" + name.removeprefix("include/"),
            name.removeprefix("dali/python/"),
        )
        for copy in (package / one for one in copies if one.startswith("nvidia/")):
            if copy.is_file():
                copy.unlink()
        (target / name).unlink()
    for name in names:
        new, old = source / name, target / name
        if new.is_symlink() or not old.is_file() or not _same(new, old):
            old.parent.mkdir(parents=True, exist_ok=True)
            new.replace(old)
            os.utime(old, follow_symlinks=False)
    shutil.rmtree(source)


def _same(one: Path, other: Path) -> bool:
    same_mode = one.stat().st_mode == other.stat().st_mode
    return same_mode and filecmp.cmp(one, other, shallow=False)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)


def _walk(root: Path, skipped: Sequence[Path] = (), start: str = "") -> Iterator[str]:
    entries = os.scandir(root / start) if (root / start).is_dir() else ()
    for entry in sorted(entries, key=lambda entry: entry.name):
        if entry.name == ".git" or Path(entry.path) in skipped:
            continue
        if not entry.is_dir(follow_symlinks=False):
            yield start + entry.name
        elif not Path(entry.path, "CMakeCache.txt").exists():
            yield from _walk(root, skipped, f"{start}{entry.name}/")


def prefix_key(prefix: Path) -> str:
    """A key that changes whenever the headers or libraries in `prefix` may have changed."""
    libraries = sorted(prefix.glob("lib*/lib*"))
    paths = [*(prefix / name for name in _walk(prefix, start="include/")), *libraries]
    states = ((path, path.stat()) for path in paths if path.is_file())
    return key_of([(path, state.st_size, state.st_ctime_ns) for path, state in states])


def _local(folder: Path, job: Job) -> Checkout:
    ours = [job.work, job.options.out, job.project.lock_path, cache_root()]
    names = list(_walk(folder, [path.resolve() for path in ours]))
    states = [(folder / name).lstat() for name in names]
    key = key_of(names, [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in states])
    commit = UNKNOWN_COMMIT
    if (folder / ".git").exists() and shutil.which("git"):
        with suppress(CommandError):
            commit = run(["git", "--git-dir", folder / ".git", "rev-parse", "HEAD"]).strip()
    return Checkout(folder, commit, key, names)


def _fetched(stage: str, url: str, commit: str, folder: Path, runner: Runner) -> Checkout:
    # By default git refuses submodules on the local disk, which a local repository may have.
    trust = ["-c", "protocol.file.allow=always"] if url.startswith("file:") else []
    # git writes the origin's URL into files, so the login is added only while it runs.
    server = "/".join(url.split("/")[:3]) + "/"
    if (origin := url.replace(server, without_login(server), 1)) != url:
        trust += ["-c", f"url.{server}.insteadOf={without_login(server)}"]
    git: list[str | Path] = ["git", "-C", folder, *trust]

    def fetch() -> None:
        runner.do(["rm", "-rf", folder], lambda: shutil.rmtree(folder, ignore_errors=True))
        runner.run(["git", "init", "--quiet", folder])
        runner.run([*git, "remote", "add", "origin", origin])
        runner.run([*git, "fetch", "--depth=1", "origin", commit], env=GIT_ENV)
        runner.run([*git, "checkout", "--quiet", "--detach", "FETCH_HEAD"], env=GIT_ENV)
        runner.run([*git, "submodule", "update", "--init", "--recursive", "--depth=1"], env=GIT_ENV)

    key = runner.stage(stage, [origin, commit], folder.name, fetch)
    return Checkout(folder, commit, key, list(_walk(folder)))


def _dali_commit(job: Job, runner: Runner) -> str:
    """The pinned commit, or else that of the release's tag, which is locked on first use."""
    version, origin = job.variant.dali.version, job.variant.vendor.data.dali
    known = {} if origin.repository else upstream()["commits"]
    pinned: str | None = {**known, **origin.commits}.get(version)
    if pinned and not job.options.source:
        return pinned
    keys = ("dali-source", job.variant.vendor.name, version)
    commit = job.lock.get(keys)
    if commit is None:
        tagged = _tagged(str(job.source), f"v{version}", runner)
        if runner.is_dry:
            return f"<commit of v{version}>"
        if not (tagged or pinned):
            raise UsageError(
                redacted(f"{job.source} has no tag v{version}."),
                "Check out the right commit yourself, and pass that folder as --source.",
            )
        commit = job.lock.record(keys, tagged or str(pinned))
    if not re.fullmatch(r"[0-9a-f]{40}", commit):
        raise UsageError(f"{job.lock.path}: {commit!r} is not a commit.", "Delete that entry.")
    if pinned and commit != pinned:
        runner.note(f"Building {commit}, which is not the pinned commit of {version}, {pinned}.")
    return commit


def _tagged(url: str, tag: str, runner: Runner) -> str | None:
    # An annotated tag is listed twice: itself, and with ^{} its commit.
    names = [f"refs/tags/{tag}^{{}}", f"refs/tags/{tag}"]
    try:
        listing = runner.run(["git", "ls-remote", url, *names], env=GIT_ENV)
    except CommandError as error:
        raise DaliforgeError(
            error.cause, "Check the URL and the network, or pass --source."
        ) from None
    found = {name: commit for commit, name in re.findall(r"^(\w{40})\t(\S+)$", listing, re.M)}
    return next((found[name] for name in names if name in found), None)


def _deps_commit(dali: Checkout, runner: Runner) -> str | None:
    path = dali.folder / "DALI_DEPS_VERSION"
    if runner.is_dry and not dali.folder.is_dir():
        return "<commit in DALI_DEPS_VERSION>"
    if not path.is_file():
        return None
    commit = decode_text(path.read_bytes(), "replace").strip()
    if not re.fullmatch(r"[0-9a-f]{40}", commit):
        raise UsageError(f"{path} does not hold a commit.", "It should be 40 hex digits.")
    return commit
