"""Diffs as real tools write them and as people save them."""

import codecs
import shutil
import subprocess

import pytest
from vendor_support import commit_all, differences, git, snapshot

from daliforge.errors import DaliforgeError, UsageError
from daliforge.patching.operations import apply_series, check_series, revert_series, series_diff

HUNK = b"@@ -4,3 +4,3 @@\n line 4\n-line 5\n+five\n line 6\n"
NAMES = b"--- a/dali/core/a.h\n+++ b/dali/core/a.h\n"
SAVED = {
    "as written": lambda diff: diff,
    "CRLF": lambda diff: diff.replace(b"\n", b"\r\n"),
    "BOM": lambda diff: codecs.BOM_UTF8 + diff,
    "no final newline": lambda diff: diff.rstrip(b"\n"),
    "all three": lambda diff: codecs.BOM_UTF8 + diff.rstrip(b"\n").replace(b"\n", b"\r\n"),
    "PowerShell": lambda diff: diff.decode().replace("\n", "\r\n").encode("utf-16"),
    "trimmed": lambda diff: diff.replace(b" \n", b"\n"),
}


def output(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, check=False).stdout


def round_trip(tree, patches, wanted):
    before = snapshot(tree)
    for status in ("applied", "already applied"):
        assert {one.status for one in apply_series(tree, patches, "2.4.0")} == {status}
        assert snapshot(tree) == snapshot(wanted)
    revert_series(tree, patches, "2.4.0")
    assert snapshot(tree) == before


@pytest.fixture
def edited(tree, tmp_path):
    """A git copy of the tree, with two commits of which the second builds on the first."""
    (tree / "dali" / "old.h").write_text("gone\n")
    (tree / "dali" / "中 文.h").write_text("top\n\nmiddle\n\nno newline")
    copy = shutil.copytree(tree, tmp_path / "edited")
    commit_all(copy)
    header = copy / "dali" / "core" / "a.h"
    header.write_text(header.read_text().replace("line 5\n", "-- five\n++ more\n"))
    (copy / "dali" / "old.h").unlink()
    commit_all(copy)
    header.write_text(header.read_text().replace("more", "most"))
    (copy / "dali" / "new").mkdir()
    (copy / "dali" / "new" / "b.h").write_text("new\n")
    (copy / "dali" / "中 文.h").write_text("top\n\ncentre\n\nno newline")
    commit_all(copy)
    return copy


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("tool", ["format-patch", "git diff", "no prefix", "diff -u"])
def test_diffs_work_however_they_were_made_and_saved(tree, edited, series, tool, saved):
    command = {
        "format-patch": ("git", "-C", "edited", "format-patch", "--stdout", "HEAD~2"),
        "git diff": ("git", "-C", "edited", "diff", "HEAD~2"),
        "no prefix": ("git", "-C", "edited", "diff", "--no-prefix", "HEAD~2"),
        "diff -u": ("diff", "-urN", "-x", ".git", "tree", "edited"),
    }[tool]
    round_trip(tree, series(SAVED[saved](output(*command, cwd=tree.parent))), edited)


def test_renames_modes_and_the_printed_diff(tree, edited, series, tmp_path):
    (edited / "dali" / "core" / "a.h").rename(edited / "dali" / "core" / "moved.h")
    (edited / "dali" / "中 文.h").chmod(0o755)
    (edited / "dali" / "empty.h").touch()
    commit_all(edited)
    patches = series(output("git", "diff", "-M", "HEAD~3", cwd=edited))
    round_trip(tree, patches, edited)
    (tmp_path / "all.patch").write_bytes(series_diff(tree, patches, "2.4.0"))
    git(tree, "init", "-q")
    git(tree, "apply", tmp_path / "all.patch")
    assert snapshot(tree) == snapshot(edited)


@pytest.mark.parametrize(
    "names",
    [
        b"--- dali/core/a.h.orig\t2026-01-01 10:00:00\n+++ dali/core/a.h\t2026-01-01 10:00:01\n",
        b"--- dali/core/a.h\n+++ dali/core/a.h.new\n",
        b"--- /tmp/a.h\n+++ ./dali/core/a.h\n",
        b"--- a/include/dali/core/a.h\n+++ b/include/dali/core/a.h\n",
        b"--- old/DALI/include/dali/core/a.h\n+++ new/DALI/include/dali/core/a.h\n",
    ],
)
def test_the_file_is_found_under_any_usual_name(tree, series, names):
    apply_series(tree, series(names + HUNK), "2.4.0")
    assert "line 4\nfive\n" in (tree / "dali/core/a.h").read_text()


def test_a_file_keeps_its_crlf(tree, series):
    header = tree / "dali/core/a.h"
    header.write_bytes(header.read_bytes().replace(b"\n", b"\r\n"))
    apply_series(tree, series(NAMES + HUNK), "2.4.0")
    assert b"line 4\r\nfive\r\nline 6\r\n" in header.read_bytes()


def test_repetitive_code_is_patched_once(tree, series):
    header = tree / "dali/core/a.h"
    header.write_text("1\n2\n3\n" + "line 4\nline 5\nline 6\n" * 2)
    for _ in range(2):
        apply_series(tree, series(NAMES + HUNK), "2.4.0")
        assert header.read_text() == "1\n2\n3\nline 4\nfive\nline 6\nline 4\nline 5\nline 6\n"


def test_a_conflict_names_file_line_and_nearest_match(tree, series):
    (outcome,) = check_series(tree, series(NAMES + HUNK.replace(b"line 5", b"line 5x")), "2.4.0")
    assert (outcome.status, outcome.detail.splitlines()) == (
        "conflicts",
        [
            "dali/core/a.h:5: expected: line 5x",
            "found: line 5",
            "nearest match: dali/core/a.h:5: line 5",
        ],
    )


def test_a_conflict_of_whitespace_says_so(tree, series):
    (outcome,) = check_series(tree, series(NAMES + HUNK.replace(b"line 4", b"line 4 ")), "2.4.0")
    assert "differ only in spaces or tabs" in outcome.detail


@pytest.mark.parametrize(
    ("diff", "message"),
    [
        (b"--- /dev/null\n+++ b/../x.h\n@@ -0,0 +1 @@\n+x\n", "outside the tree"),
        (b'--- /dev/null\n+++ "b/\\056\\056/x.h"\n@@ -0,0 +1 @@\n+x\n', "outside the tree"),
        (b"--- /dev/null\n+++ {tmp}/x.h\n@@ -0,0 +1 @@\n+x\n", "outside the tree"),
        (b"--- /dev/null\n+++ b/.git/config\n@@ -0,0 +1 @@\n+x\n", "outside the tree"),
        (b"--- /dev/null\n+++ b/dali/link/x.h\n@@ -0,0 +1 @@\n+x\n", "outside the tree"),
        (b"diff --git a/x b/y\nrename from dali/core/a.h\nrename to ../a.h\n", "outside the tree"),
        (b"diff --git a/l b/l\nnew file mode 120000\n", "symbolic links"),
        (b"diff --git a/m b/m\nindex 1..2 160000\n" + NAMES + HUNK, "--submodule=diff"),
        (b"diff --git a/b b/b\nindex 1..2\nGIT binary patch\n", "binary files"),
        (NAMES + HUNK[:-8], "0.patch:6: the hunk does not have the lines"),
        (NAMES + HUNK + b"+extra\n", "0.patch:8: the hunk has more lines"),
        (NAMES + b"@@ -5,0 +6 @@\n+x\n", "no context lines"),
        (b"<html>Sign in</html>\n", "contains no unified diff"),
    ],
)
def test_a_diff_that_is_unsafe_or_damaged_is_refused(tree, series, tmp_path, diff, message):
    (tree / "dali" / "link").symlink_to(tmp_path)
    with pytest.raises(UsageError, match=message):
        apply_series(tree, series(diff.replace(b"{tmp}", bytes(tmp_path))), "2.4.0")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["patches", "tree"]


@pytest.mark.parametrize("name", [b"new/" + b"x" * 300, b"core", b"core/a.h/x"])
def test_a_file_that_cannot_be_made_undoes_the_rest(tree, series, name):
    before = snapshot(tree)
    new = b"--- /dev/null\n+++ b/dali/" + name + b"\n@@ -0,0 +1 @@\n+x\n"
    with pytest.raises(DaliforgeError, match="Cannot write"):
        apply_series(tree, series(NAMES + HUNK + new), "2.4.0")
    assert snapshot(tree) == before


def test_a_new_file_never_overwrites_another(tree, series):
    with pytest.raises(DaliforgeError, match="a file of that name already exists"):
        apply_series(
            tree, series(b"--- /dev/null\n+++ b/dali/core/a.h\n@@ -0,0 +1 @@\n+x\n"), "2.4"
        )


def test_a_diff_against_an_edited_copy_changes_the_original(tree, series):
    apply_series(tree, series(b"--- dali/core/a.h\n+++ dali/core/fixed.h\n" + HUNK), "2.4.0")
    assert "line 4\nfive\n" in (tree / "dali/core/a.h").read_text()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_a_diff_in_a_wide_encoding_applies(tree, series, encoding):
    apply_series(tree, series((NAMES + HUNK).decode().encode(encoding)), "2.4.0")
    assert "line 4\nfive\n" in (tree / "dali/core/a.h").read_text()


def edit_of(name):
    return f"--- a/{name}\n+++ b/{name}\n".encode() + HUNK


def test_on_a_header_tree_a_diffs_other_files_are_listed_as_left_out(tree, series):
    others = ["dali/core/a_test.cc", "CMakeLists.txt", "third_party/x/y.h", "dali/test/util.h"]
    new = b"--- /dev/null\n+++ b/dali/core/new.cu\n@@ -0,0 +1 @@\n+x\n"
    patches = series(b"".join(map(edit_of, others)) + edit_of("include/dali/core/a.h") + new)
    before = snapshot(tree)
    for status in ("applied", "already applied"):
        (outcome,) = apply_series(tree, patches, "2.4.0")
        listed = [line.split(": ")[1] for line in outcome.detail.splitlines() if "left out" in line]
        assert (outcome.status, listed) == (status, [*others, "dali/core/new.cu"])
        assert differences(before, snapshot(tree)) == ["dali/core/a.h"]
    revert_series(tree, patches, "2.4.0")
    assert snapshot(tree) == before


def test_a_diff_of_sources_alone_is_out_of_scope_on_a_header_tree(tree, series):
    (outcome,) = apply_series(tree, series(edit_of("dali/core/a.cc")), "2.4.0")
    assert outcome.status == "out of scope"
    assert outcome.detail.endswith("dali/core/a.cc")


@pytest.mark.parametrize(("name", "is_checkout"), [("dali/core/b.h", False), ("dali/b.cc", True)])
def test_a_file_that_the_tree_should_have_is_never_left_out(tree, series, name, is_checkout):
    if is_checkout:
        (tree / "CMakeLists.txt").touch()
    with pytest.raises(DaliforgeError, match=f"{name}: there is no such file"):
        apply_series(tree, series(NAMES + HUNK + edit_of(name)), "2.4.0")


@pytest.mark.parametrize(
    ("line_end", "cause"), [(b"  \n", ":2: spaces follow the file's name"), (b"\r", "a lone CR")]
)
def test_damaged_line_ends_are_named(series, line_end, cause):
    diff = b"--- a/dali/core/a.h\n+++ b/dali/core/a.h\n@@ -1,2 +1,2 @@\n-line 1\n+one\n line 2\n"
    with pytest.raises(UsageError, match=cause):
        series(diff.replace(b"\n", line_end))
