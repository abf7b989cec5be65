"""T-Head's two rules, through `daliforge patch`, on real CUTLASS."""

import json
import shutil

import pytest
from support import daliforge
from vendor_support import GUARDED, commit_all, differences, git, snapshot

GUARD = b"#if !(defined(__clang__) && defined(__CUDA__))"
FILES = [f"third_party/cutlass/include/cutlass/{name}" for name in GUARDED]


def patch(action, tree, *more, status=0):
    arguments = (action, tree, "--vendor", "ppu", "--dali", "1.44.0", *more)
    return daliforge("patch", *arguments, cwd=tree, status=status)


def statuses(action, tree, status=0):
    return [
        one["status"] for one in json.loads(patch(action, tree, "--json", status=status).stdout)
    ]


def test_the_series_gives_t_heads_lines_and_reverts_inside_a_submodule(checkout):
    tree = checkout()
    commit_all(tree / "third_party" / "cutlass")
    commit_all(tree)
    before = snapshot(tree)
    assert statuses("check", tree) == ["applies", "applies"]
    assert snapshot(tree) == before

    assert statuses("apply", tree) == ["applied", "applied"]
    after = snapshot(tree)
    assert differences(before, after) == ["CMakeLists.txt", *FILES]
    for name in FILES:
        pairs = zip(before[name][0].split(b"\n"), after[name][0].split(b"\n"), strict=True)
        assert [new for old, new in pairs if old != new] == [GUARD + b" && !defined(__HGGCCC__)"]
    assert (tree / "CMakeLists.txt").read_text().splitlines()[2] == (
        r'set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} --compiler-options \"-fvisibility=hidden '
        r"-Wno-free-nonheap-object -fno-delayed-template-parsing\" --Wno-deprecated-gpu-targets "
        r'-Xfatbin -compress-all")'
    )
    assert statuses("apply", tree) == ["already applied", "already applied"]
    assert snapshot(tree) == after

    assert statuses("revert", tree) == ["reverted", "reverted"]
    assert snapshot(tree) == before
    assert git(tree, "status", "--porcelain", "--ignored") == ""


def test_git_apply_takes_the_printed_diff(checkout, tmp_path):
    tree = checkout()
    other = shutil.copytree(tree, tmp_path / "other")
    printed = patch("diff", tree).stdout
    (tmp_path / "ppu.patch").write_text(printed)
    git(other, "init", "-q")
    git(other, "apply", tmp_path / "ppu.patch")
    patch("apply", tree)
    assert snapshot(other) == snapshot(tree)
    assert patch("diff", tree).stdout == printed


def test_cutlass_4_and_the_older_unquoted_flag(checkout):
    tree = checkout("4.2.0.0", "-fvisibility=hidden")
    before = snapshot(tree)
    assert statuses("apply", tree) == ["not needed", "applied"]
    assert differences(before, snapshot(tree)) == ["CMakeLists.txt"]
    wanted = r"--compiler-options \"-fvisibility=hidden -fno-delayed-template-parsing\" --Wno-dep"
    assert wanted in (tree / "CMakeLists.txt").read_text()
    patch("revert", tree)
    assert snapshot(tree) == before


def test_a_drifted_line_is_shown_and_nothing_is_applied(checkout):
    tree = checkout()
    wmma = tree / FILES[0]
    wmma.write_bytes(wmma.read_bytes().replace(GUARD, GUARD.replace(b"__CUDA__", b"__CUDA2__")))
    before = snapshot(tree)
    assert statuses("check", tree, status=1) == ["conflicts", "applies"]
    said = patch("apply", tree, status=1).stderr
    assert "expected 3 or 0 matching lines, found 2" in said
    assert f"nearest match: {FILES[0]}:38: #if !(defined(__clang__) && defined(__CUDA2__))" in said
    assert snapshot(tree) == before


def test_an_empty_submodule_is_not_taken_for_cutlass_4(checkout):
    tree = checkout()
    shutil.rmtree(tree / "third_party" / "cutlass" / "include")
    assert "git submodule update --init" in patch("check", tree, status=1).stdout


def test_both_rules_are_out_of_scope_in_a_header_tree(tree):
    assert statuses("apply", tree) == ["out of scope", "out of scope"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("nowhere", "--vendor", "ppu", "--dali", "1.44.0"), "no folder nowhere"),
        (("dali/core", "--vendor", "ppu", "--dali", "1.44.0"), "is not a DALI tree"),
        ((".", "--vendor", "rocn", "--dali", "1.44.0"), "Did you mean 'rocm'?"),
        ((".", "--vendor", "ppu", "--dali", "latest"), "is not a DALI release"),
    ],
)
def test_bad_usage_is_explained(tree, arguments, message):
    assert message in daliforge("patch", "check", *arguments, cwd=tree, status=2).stderr
