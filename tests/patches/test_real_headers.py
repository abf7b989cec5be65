"""A diff made on one release's real header lands in another's where `git apply` puts it."""

import difflib
import os
import shutil
from collections import Counter

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from support import run

from daliforge.errors import DaliforgeError
from daliforge.patching.operations import apply_series, check_series, revert_series

CASES = int(os.environ.get("DALIFORGE_FUZZ_CASES", 75))
RELEASES = ("1.34.0", "1.53.0", "2.4.0")
ARG_HELPER = "dali/pipeline/operator/arg_helper.h"


def lines_of(path):
    return path.read_text(encoding="utf-8").splitlines(keepends=True)


def twins_in(lines):
    """Edits that make a block look like another one: (line, lines removed, lines added)."""
    gaps = {}
    for at in range(3, len(lines) - 3):
        for size in (0, 1):
            context = (*lines[at - 3 : at], *lines[at + size : at + size + 3])
            gaps.setdefault(context, []).append((at, size, lines[at : at + size]))
    return [
        (at, size, theirs)
        for group in gaps.values()
        for at, size, ours in group
        for _, _, theirs in group
        if ours != theirs
    ]


@pytest.fixture(scope="module")
def edits(real_headers):
    """Every header that all releases have, and every twin in those."""
    found = [
        {*(p.relative_to(root) for p in root.glob("dali/**/*.*h"))}
        for root in real_headers.values()
    ]
    names = sorted(path.as_posix() for path in set.intersection(*found))
    twins = [
        (version, name, *twin)
        for version, root in real_headers.items()
        for name in names
        for twin in twins_in(lines_of(root / name))
    ]
    assert len({name for _, name, *_ in twins}) > 40
    return names, twins


def everything_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_result_is_git_applys_or_a_refusal(real_headers, edits, series, tmp_path):
    names, twins = edits
    new_lines = st.lists(st.sampled_from(["// changed\n", "}\n", "\n"]), max_size=2)
    anywhere = st.tuples(
        st.sampled_from(RELEASES),
        st.sampled_from(names),
        st.integers(0, 2000),
        st.integers(0, 2),
        new_lines,
    )
    seen = Counter()

    @settings(
        max_examples=CASES,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.sampled_from(twins) | anywhere, st.sampled_from(RELEASES), st.booleans())
    @example(next(one for one in twins if one[:3] == ("1.34.0", ARG_HELPER, 228)), "2.4.0", False)
    def check(edit, release, is_known_pristine):
        made_on, name, at, removed, added = edit
        old = lines_of(real_headers[made_on] / name)
        at %= len(old)
        new = [*old[:at], *added, *old[at + removed :]]
        if not (diff := "".join(difflib.unified_diff(old, new, f"a/{name}", f"b/{name}"))):
            return
        patches = series(diff.encode())
        ours, theirs = tmp_path / "ours", tmp_path / "theirs"
        for tree in (ours, theirs):
            shutil.rmtree(tree, ignore_errors=True)
            (tree / name).parent.mkdir(parents=True)
            shutil.copyfile(real_headers[release] / name, tree / name)
        pristine = everything_in(ours)
        command = ("git", "apply", "--whitespace=nowarn", tmp_path / "patches/mine/0.patch")
        git = run(*command, cwd=theirs, env={"GIT_DIR": os.devnull}, status=None)
        history = "pristine" if is_known_pristine else "unknown"
        try:
            (outcome,) = apply_series(ours, patches, release, history)
        except DaliforgeError as error:
            assert everything_in(ours) == pristine
            if git.returncode == 0:
                assert not is_known_pristine
                assert "looks like its result" in error.cause
                assert "looks like the lines that it changes" in error.cause
            seen["refused, though git applies it" if git.returncode == 0 else "refused"] += 1
            return
        assert (outcome.status, git.returncode) == ("applied", 0)
        assert (ours / name).read_bytes() == (theirs / name).read_bytes()
        patched = everything_in(ours)
        assert apply_series(ours, patches, release)[0].status == "already applied"
        assert everything_in(ours) == patched
        assert revert_series(ours, patches, release)[0].status == "reverted"
        assert everything_in(ours) == pristine
        assert check_series(ours, patches, release, history)[0].status == "applies"
        for tree in (ours, theirs):  # Neither has a record, and only the second is patched.
            before = (tree / name).read_bytes()
            try:
                (outcome,) = revert_series(tree, patches, release)
            except DaliforgeError:
                assert (tree / name).read_bytes() == before
                seen[f"{tree.name}: revert refused"] += 1
            else:
                wanted = pristine[ours / name] if outcome.status == "reverted" else before
                assert (tree / name).read_bytes() == wanted
                seen[f"{tree.name}: {outcome.status}"] += 1
        seen["applied"] += 1

    check()
    print(seen)
    assert seen["applied"] > CASES / 2
    assert seen["refused"] > 0
    assert seen["theirs: reverted"] > CASES / 5
