"""Anchored rules, series and their order."""

import errno
import os
from pathlib import Path

import pytest
from vendor_support import commit_all, differences, snapshot

from daliforge.errors import DaliforgeError, UsageError
from daliforge.patching.operations import apply_series, check_series, revert_series
from daliforge.patching.series import load_series

A = 'files = "dali/core/a.h"\n'
FIVE = f'{A}line = "line 5"\nreplace = "five"'


def statuses(operation, tree, patches, version="2.4.0"):
    return [outcome.status for outcome in operation(tree, patches, version)]


@pytest.mark.parametrize(
    ("before", "rule", "after"),
    [
        (b"\t x \r\nxx\r\n", 'line = "x"\nappend = " y"', b"\t x y \r\nxx\r\n"),
        (b"a\r\nx\r\n", 'line = "x"\nappend = "\\ny"', b"a\r\nx\r\ny\r\n"),
        (
            b"\xef\xbb\xbfx\n\xff\xfe\x0c",
            'line = "x"\nreplace = "y"',
            b"\xef\xbb\xbfy\n\xff\xfe\x0c",
        ),
        (b"a\nx", 'line = "x"\nreplace = "y"', b"a\ny"),
        (b"f(a.*[b]);\n", "text = 'a.*[b]'\nreplace = '\\1'", b"f(\\1);\n"),
        (b"f(1, 2);\n", 'text = "f({...})"\nreplace = "f({...}, 3)"', b"f(1, 2, 3);\n"),
        (b"long int x;\n", 'text = "long int"\nreplace = "int"', b"int x;\n"),
        (b"int x;\n", 'text = "int"\nreplace = "long int"', b"long int x;\n"),
    ],
)
def test_a_rule_changes_only_its_text_and_reverts(tree, series, before, rule, after):
    header = tree / "dali/core/a.h"
    header.write_bytes(before)
    header.chmod(0o444)
    patches = series(A + rule)
    for status in ("applied", "already applied"):
        assert statuses(apply_series, tree, patches) == [status]
        assert header.read_bytes() == after
    revert_series(tree, patches, "2.4.0")
    assert (header.read_bytes(), header.stat().st_mode & 0o777) == (before, 0o444)


@pytest.mark.parametrize("name", ["dali/core/a.h", "include/dali/core/a.h", "dali/**/*.h"])
@pytest.mark.parametrize("root", ["", "include", "nvidia/dali/include", "checkout"])
def test_one_name_reaches_a_header_in_every_kind_of_tree(tree, series, name, root):
    folder = tree / root.replace("checkout", "include")
    os.renames(tree / "dali", tree.parent / "aside")
    os.renames(tree.parent / "aside", folder / "dali")
    if root == "checkout":
        (tree / "CMakeLists.txt").touch()
        (tree / "dali" / "core").mkdir(parents=True)
    apply_series(tree, series(FIVE.replace("dali/core/a.h", name)), "2.4.0")
    assert "five" in (folder / "dali/core/a.h").read_text()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (f'{A}line = "line 17;"\nappend = "!"', "nearest match: dali/core/a.h:17: line 17\n"),
        (f'{A}text = "line 2"\nappend = "!"', "found 2\n  dali/core/a.h:2: matches\n"),
        (f'{A}line = "line 7"\nreplace = "line 8"', "a.h:8: already has the rule's result"),
        ('files = "dali/b.h"\nline = "x"\nappend = "!"', "no file matches dali/b.h"),
    ],
)
def test_one_conflict_stops_the_whole_series(tree, series, rule, message):
    before = snapshot(tree)
    with pytest.raises(DaliforgeError, match=message):
        apply_series(tree, series(FIVE, rule), "2.4.0")
    assert snapshot(tree) == before


def test_patches_build_on_each_other(tree, series):
    new = b"--- /dev/null\n+++ b/dali/new/b.h\n@@ -0,0 +1 @@\n+fresh\n"
    on_new = 'files = "dali/**/b.h"\nline = "fresh"\nappend = "er"'
    patches = series(FIVE, f'{A}line = "five"\nreplace = "V"', new, on_new)
    before = snapshot(tree)
    apply_series(tree, patches[:1], "2.4.0")
    assert statuses(apply_series, tree, patches) == ["already applied", *["applied"] * 3]
    assert "line 4\nV\nline 6" in (tree / "dali/core/a.h").read_text()
    assert (tree / "dali/new/b.h").read_text() == "fresher\n"
    assert statuses(check_series, tree, patches) == ["already applied"] * 4
    revert_series(tree, patches, "2.4.0")
    assert snapshot(tree) == before


def test_revert_keeps_the_users_other_edits(tree, series):
    header, patches = tree / "dali/core/a.h", series(FIVE)
    original = header.read_text()
    apply_series(tree, patches, "2.4.0")
    header.write_text("mine\n" + header.read_text())
    revert_series(tree, patches, "2.4.0")
    assert header.read_text() == "mine\n" + original


def test_a_range_of_releases(tree, series):
    patches = series(f'{FIVE}\ndali = ">=1.44,<2"')
    found = [statuses(check_series, tree, patches, one)[0] for one in ("1.34.0", "1.53.0", "2.4.0")]
    assert found == ["not needed", "applies", "not needed"]


def test_a_surrounding_repository_and_gits_settings_change_nothing(tree, series, monkeypatch):
    commit_all(tree.parent)
    (tree.parent / "config").write_text("[core]\nautocrlf=true\n[apply]\nwhitespace=fix\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tree.parent / "config"))
    monkeypatch.setenv("GIT_DIR", str(tree.parent / ".git"))
    monkeypatch.setattr("tempfile.tempdir", str(tree))
    apply_series(tree, series(f'{A}text = "line 5"\nappend = " x "'), "2.4.0")
    assert b"\nline 5 x \nline 6\n" in (tree / "dali/core/a.h").read_bytes()


def test_a_hard_link_into_a_package_cache_is_left_alone(tree, series, tmp_path):
    os.link(tree / "dali/core/a.h", tmp_path / "cached.h")
    apply_series(tree, series(FIVE), "2.4.0")
    assert "five" not in (tmp_path / "cached.h").read_text()


def test_a_failed_write_leaves_the_tree_as_it_was(tree, series, monkeypatch):
    (tree / "dali/core/b.h").write_text("line 5\n")
    patches = series(FIVE.replace("a.h", "*.h") + "\nmatches = 2")
    before, replace = snapshot(tree), Path.replace

    def full_at_b(path, target):
        if target.name == "b.h":
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", full_at_b)
    with pytest.raises(DaliforgeError, match="No space"):
        apply_series(tree, patches, "2.4.0")
    assert differences(before, snapshot(tree)) == []


def test_a_half_applied_rule_conflicts(tree, series):
    (tree / "dali/core/b.h").write_text("five\n")
    patches = series(FIVE.replace("a.h", "*.h") + "\nmatches = 2")
    (outcome,) = check_series(tree, patches, "2.4.0")
    assert outcome.status == "conflicts"
    assert "dali/core/b.h:1: already has the rule's result" in outcome.detail


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f'{A}line = "x"\napend = "y"', "Did you mean 'append'"),
        (f'{A}line = "x"', "either `append` or `replace`"),
        (f'{A}line = "x"\ntext = "x"\nappend = "y"', "either `line` or `text`"),
        ('line = "x"\nappend = "y"', "either `diff`, or `files`"),
        (f'{A}line = "x"\nreplace = ""', "comment a line out"),
        (f'{A}line = "x{{...}}"\nreplace = "y"', "once in both texts"),
        (f'{FIVE}\ndali = "1.44"', "write a range"),
        (f"{FIVE}\nmatches = -1", "matches"),
        (FIVE.replace("dali/core", "../core"), "outside the tree"),
        (f'{FIVE}\ndiff = "x.patch"', "belongs to a rule"),
        ('diff = "gone.patch"', "cannot read gone.patch"),
        ('diff = "../x.patch"', "outside its folder"),
    ],
)
def test_a_mistake_in_a_series_is_explained(series, body, message):
    with pytest.raises(UsageError, match=message) as caught:
        series(body)
    assert "series.toml" in str(caught.value)


def test_a_diff_that_no_series_lists_is_an_error(tmp_path):
    (tmp_path / "0001-fix.patch").touch()
    with pytest.raises(UsageError, match="is not listed in a series"):
        load_series([tmp_path])


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "series.toml").write_text("format = 2\n")
    with pytest.raises(UsageError, match="Upgrade daliforge"):
        load_series([tmp_path])


def test_a_projects_patch_replaces_the_toolkits_of_that_name(tmp_path):
    folders = [tmp_path / owner / "ppu" for owner in ("toolkit", "project")]
    for folder, word in zip(folders, ("theirs", "ours"), strict=True):
        folder.mkdir(parents=True)
        named = f'name = "x"\n{A}line = "a"\nreplace = "{word}"'
        (folder / "series.toml").write_text(
            "".join(f'[[patch]]\nwhy = "{word}"\n{body}\n' for body in (named, FIVE))
        )
    first, _ = load_series(folders)
    assert (first.name, first.change.edits[0].new) == ("ppu/x", "ours")


def test_the_hash_covers_all_that_changes_the_result(series):
    changes = ("", '\ndali = "<2"', '\nscope = "source"', "\nmatches = 2")
    bodies = [FIVE + change for change in changes] + [FIVE.replace("five", "V")]
    assert len({series(body)[0].sha256 for body in bodies}) == len(bodies)


def test_a_read_only_folder_is_named(tree, series, monkeypatch):
    def refuse(path, _):
        raise PermissionError(13, "Permission denied", str(path))

    patches = series('files = "dali/core/a.h"\nline = "line 1"\nappend = " more"')
    monkeypatch.setattr(type(tree), "chmod", refuse)
    with pytest.raises(DaliforgeError) as caught:
        apply_series(tree, patches, "2.4.0")
    assert caught.value.cause == f"Cannot write in {tree}/dali/core: Permission denied."
