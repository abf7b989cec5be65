"""The record of what `apply` did, and trees that have none."""

import json
import shutil

import pytest
from vendor_support import commit_all, git, snapshot

from daliforge.errors import DaliforgeError, UsageError
from daliforge.patching.operations import apply_series, check_series, revert_series

HEADER = "dali/core/a.h"
RECORD = ".daliforge-patches"


def overload(name, is_checked):
    check = "  check();\n" * is_checked
    return f"void Copy({name} *p) {{\n  a();\n  b();\n  c();\n{check}  d();\n  e();\n  f();\n}}\n\n"


def moved(by):
    return "".join(f"// {number}\n" for number in range(by))


BEFORE = overload("Cpu", True) + overload("Gpu", False)
AFTER = overload("Cpu", True) + overload("Gpu", True)
TWIN = (
    f"--- a/{HEADER}\n+++ b/{HEADER}\n@@ -12,6 +12,7 @@\n"
    "   a();\n   b();\n   c();\n+  check();\n   d();\n   e();\n   f();\n"
).encode()
FIVE = (
    f"--- a/{HEADER}\n+++ b/{HEADER}\n@@ -4,3 +4,3 @@\n line 4\n-line 5\n+five\n line 6\n".encode()
)


def statuses(operation, tree, patches, *more):
    return [outcome.status for outcome in operation(tree, patches, "2.4.0", *more)]


@pytest.mark.parametrize("by", [0, 5, 12, 40])
def test_a_twin_of_the_result_is_not_taken_for_it(tree, series, by):
    (tree / HEADER).write_text(moved(by) + BEFORE)
    patches = series(TWIN)
    for status in ("applied", "already applied"):
        assert statuses(apply_series, tree, patches) == [status]
        assert (tree / HEADER).read_text() == moved(by) + AFTER
    assert statuses(revert_series, tree, patches) == ["reverted"]
    assert (tree / HEADER).read_text() == moved(by) + BEFORE
    assert not (tree / RECORD).exists()


@pytest.mark.parametrize(("operation", "by"), [(apply_series, 10), (revert_series, 12)])
def test_without_a_record_a_doubt_shows_both_candidates(tree, series, operation, by):
    (tree / HEADER).write_text(moved(by) + BEFORE)
    with pytest.raises(DaliforgeError) as caught:
        operation(tree, series(TWIN), "2.4.0")
    assert f"{HEADER}:{by + 5}: looks like its result" in caught.value.cause
    assert f"{HEADER}:{by + 15}: looks like the lines that it changes" in caught.value.cause
    assert "If it was applied some other way, revert it first" in caught.value.fix
    assert (tree / HEADER).read_text() == moved(by) + BEFORE


@pytest.mark.parametrize("operation", [apply_series, revert_series])
def test_a_twin_is_left_alone_when_the_real_place_has_changed(tree, series, operation):
    text = moved(3) + overload("Cpu", True) + overload("Gpu", False).replace("a()", "a(p)")
    (tree / HEADER).write_text(text)
    with pytest.raises(DaliforgeError, match=f"{HEADER}:8: looks like its result"):
        operation(tree, series(TWIN), "2.4.0")
    assert (tree / HEADER).read_text() == text


@pytest.mark.parametrize("patch", [FIVE, f'files = "{HEADER}"\nline = "line 5"\nreplace = "five"'])
def test_a_pristine_tree_has_nothing_applied(tree, series, patch):
    (tree / HEADER).write_text((tree / HEADER).read_text().replace("line 5\n", "five\n"))
    assert statuses(check_series, tree, series(patch), "pristine") == ["conflicts"]
    assert statuses(check_series, tree, series(patch)) == ["already applied"]


def test_a_tree_without_a_record_reverts_where_the_result_has_moved(tree, series):
    (tree / HEADER).write_text(moved(7) + (tree / HEADER).read_text())
    before, patches = snapshot(tree), series(FIVE)
    apply_series(tree, patches, "2.4.0")
    shutil.rmtree(tree / RECORD)
    assert statuses(check_series, tree, patches, "patched") == ["already applied"]
    assert statuses(revert_series, tree, patches) == ["reverted"]
    assert snapshot(tree) == before


def test_the_hash_in_a_git_diff_settles_a_doubt(tree, series):
    (tree / HEADER).write_text(overload("Cpu", False) + overload("Gpu", False))
    commit_all(tree)
    (tree / HEADER).write_text(BEFORE)
    patches = series(git(tree, "diff").encode())
    assert statuses(revert_series, tree, patches) == ["reverted"]
    assert git(tree, "status", "--porcelain") == ""


def test_a_tree_that_git_has_reset_is_patched_again(tree, series):
    (tree / HEADER).write_text(moved(12) + BEFORE)
    commit_all(tree)
    patches = series(TWIN)
    for _ in range(2):
        assert statuses(apply_series, tree, patches) == ["applied"]
        assert git(tree, "status", "--porcelain") == f"M {HEADER}"
        git(tree, "checkout", ".")
    assert statuses(revert_series, tree, patches) == ["not applied"]
    assert git(tree, "status", "--porcelain", "--ignored") == ""


def test_edits_made_since_do_not_move_a_revert_to_the_twin(tree, series):
    (tree / HEADER).write_text(BEFORE)
    patches = series(TWIN)
    apply_series(tree, patches, "2.4.0")
    (tree / HEADER).write_text(moved(10) + AFTER + "mine\n")
    assert statuses(apply_series, tree, patches) == ["already applied"]
    revert_series(tree, patches, "2.4.0")
    assert (tree / HEADER).read_text() == moved(10) + BEFORE + "mine\n"


def test_an_edited_patch_replaces_its_earlier_form_and_a_dropped_one_reverts(tree, series):
    before = snapshot(tree)
    apply_series(tree, series(FIVE, f'files = "{HEADER}"\nline = "line 9"\nreplace = "9"'), "2.4.0")
    edited = series(FIVE.replace(b"five", b"V"))
    assert statuses(apply_series, tree, edited) == ["applied"]
    assert "line 4\nV\nline 6\n" in (tree / HEADER).read_text()
    assert statuses(revert_series, tree, edited) == ["reverted", "reverted"]
    assert snapshot(tree) == before


def test_a_wheels_record_serves_each_of_its_folders(tree, series, tmp_path):
    (tree / HEADER).write_text(moved(12) + BEFORE)
    include = shutil.copytree(tree, tmp_path / "wheel/nvidia/dali/include")
    apply_series(tmp_path / "wheel", series(TWIN), "2.4.0")
    assert statuses(check_series, include.parent, series(TWIN)) == ["already applied"]
    revert_series(include, series(TWIN), "2.4.0")
    assert snapshot(include) == snapshot(tree)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:40], "is damaged"),
        (lambda text: text.replace(HEADER, "../outside.h"), "is damaged"),
        (lambda text: json.dumps(json.loads(text) | {"format": 2}), "Upgrade daliforge"),
    ],
)
def test_a_damaged_or_later_record_is_refused(tree, series, damage, message):
    apply_series(tree, series(FIVE), "2.4.0")
    record = tree / RECORD / "applied.json"
    record.write_text(damage(record.read_text()))
    with pytest.raises(UsageError, match=message):
        revert_series(tree, series(FIVE), "2.4.0")


@pytest.mark.parametrize("operation", [apply_series, revert_series])
def test_an_edit_to_a_patchs_own_line_does_not_send_it_to_the_twin(tree, series, operation):
    (tree / HEADER).write_text(overload("Cpu", False) + overload("Gpu", False))
    apply_series(tree, series(TWIN), "2.4.0")
    (tree / HEADER).write_text((tree / HEADER).read_text().replace("check()", "check(p)"))
    before = snapshot(tree)
    with pytest.raises(DaliforgeError, match="its lines have changed since"):
        operation(tree, series(TWIN), "2.4.0")
    assert snapshot(tree) == before


def test_a_record_does_no_harm_once_another_release_is_checked_out(tree, series):
    text = (tree / HEADER).read_text()
    apply_series(tree, series(FIVE), "2.4.0")
    (tree / HEADER).write_text(moved(9) + text)
    assert statuses(apply_series, tree, series(FIVE)) == ["applied"]
    revert_series(tree, series(FIVE), "2.4.0")
    assert (tree / HEADER).read_text() == moved(9) + text
