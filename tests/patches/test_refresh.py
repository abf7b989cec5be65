"""`daliforge patch refresh`, and the warning about a patch that no release gets."""

import json
import os
import shutil
import subprocess

import pytest
from support import ROOT, daliforge
from vendor_support import snapshot

from daliforge.errors import UsageError
from daliforge.patching.misplaced import stale_patches
from daliforge.patching.operations import apply_series, check_series
from daliforge.patching.refresh import Release, refresh_series
from daliforge.patching.series import load_series
from daliforge.project.config import load_project
from daliforge.source.headers import released_headers
from daliforge.source.tree import dali_facts

HEADER = "dali/core/a.h"
FIVE = (
    f"--- a/include/{HEADER}\n+++ b/include/{HEADER}\n"
    "@@ -2,7 +2,7 @@\n line 2\n line 3\n line 4\n-line 5\n+five\n line 6\n line 7\n line 8\n"
).encode()
SOURCE = b"--- a/dali/core/a.cc\n+++ b/dali/core/a.cc\n@@ -1,2 +1,2 @@\n-a\n+b\n c\n"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture
def newer(tree, tmp_path):
    """The next release, in which the context of line 5 has changed."""
    folder = shutil.copytree(tree, tmp_path / "newer")
    edit(folder / HEADER, "line 3\n", "three\nand a half\n")
    return folder


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "patches" / "mine"


@pytest.fixture
def refresh(tree, newer, folder):
    def run(*only):
        before = snapshot(tree), snapshot(newer)
        releases = Release("1.53.0", tree), Release("2.4.0", newer)
        outcomes = list(refresh_series(load_series([folder]), *releases, only))
        assert (snapshot(tree), snapshot(newer)) == before
        return outcomes

    return run


def statuses(outcomes):
    return [outcome.status for outcome in outcomes]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_each_release_gets_its_own_diff_and_comments_stay(
    tree, newer, series, folder, refresh, line_end
):
    series(FIVE)
    first = '# Ours\n[[patch]]\nwhy = "A \\"fix\\""\ndiff = "0.patch"\ndali = ">=1.44"  # tested\n'
    rule = f'\n# A rule\n[[patch]]\nwhy = "B"\nfiles = "{HEADER}"\nline = "five"\nappend = "!"\n'
    (folder / "series.toml").write_bytes((first + rule).replace("\n", line_end).encode())
    assert statuses(refresh()) == ["refreshed", "applies"]
    added = (
        '\n[[patch]]\nwhy = "A \\"fix\\""\ndiff = "0-dali2.4.0.patch"\ndali = ">=1.44,>=2.4.0"\n'
    )
    wanted = first.replace(">=1.44", ">=1.44,<2.4.0") + added + rule
    assert (folder / "series.toml").read_bytes() == wanted.replace("\n", line_end).encode()

    written = snapshot(folder)
    assert statuses(refresh()) == ["not needed", "applies", "applies"]
    assert snapshot(folder) == written
    for version, root in (("1.53.0", tree), ("2.4.0", newer)):
        wanted = (root / HEADER).read_text().replace("line 5\n", "five!\n")
        apply_series(root, load_series([folder]), version)
        assert (root / HEADER).read_text() == wanted


@pytest.mark.parametrize(
    "text",
    [
        'patch = [{ why = "A", diff = "0.patch" }]',
        'patch = [\n  { why = "A", diff = "0.patch", dali = ">=1" },  # Ours\n]\n',
        '[[ "patch" ]]\n"dali" = """>=1"""\nwhy = "A"\ndiff = "0.patch"',
        '[[patch]]\nwhy = """\n[a]\ndali = "2"\n"""\ndiff = "0.patch"\n# The end',
    ],
)
def test_a_series_is_edited_however_it_is_written(series, folder, refresh, text):
    series(FIVE)
    (folder / "series.toml").write_text(text, "utf-16")
    (was,) = load_series([folder])
    assert statuses(refresh()) == ["refreshed"]
    old, new = load_series([folder])
    assert [(one.covers("2.3.0"), one.covers("2.4.0")) for one in (old, new)] == [(1, 0), (0, 1)]
    assert old.why == new.why == was.why
    assert (folder / "series.toml").read_text("utf-16").count("#") == text.count("#")


def test_a_conflict_is_shown_and_its_resolution_is_taken(newer, series, folder, refresh):
    later = FIVE.replace(b"+five", b"+V").replace(b"-line 5", b"-five")
    series(FIVE, later)
    edit(newer / HEADER, "line 5\n", "line 5 (new)\n")
    listed = (folder / "series.toml").read_text()
    for _ in range(2):
        first, second = refresh()
        assert statuses([first, second]) == ["conflicts", "conflicts"]
    marks = "<<<<<<< DALI 2.4.0\nline 5 (new)\n||||||| DALI 1.53.0\nline 5\n"
    marks += "=======\nfive\n>>>>>>> mine/0"
    marked = folder / "0-dali2.4.0.conflicts" / "include" / HEADER
    assert f"{marked}:6:\n{marks}" in first.detail
    assert "an earlier patch first" in second.detail
    assert (folder / "series.toml").read_text() == listed

    edit(marked, marks, "five")
    assert statuses(refresh()) == ["refreshed", "refreshed"]
    assert not list(folder.glob("*.conflicts"))
    apply_series(newer, load_series([folder]), "2.4.0")
    assert "and a half\nline 4\nV\nline 6\n" in (newer / HEADER).read_text()


def test_a_change_that_the_release_has_ends_its_range(newer, series, folder, refresh):
    series(FIVE)
    edit(newer / HEADER, "line 5\n", "five\n")
    assert statuses(refresh()) == ["not needed"]
    assert [patch.dali for patch in load_series([folder])] == ["<2.4.0"]


@pytest.mark.parametrize(
    ("releases", "only", "wanted"),
    [
        ("<2", [], ["<2"]),
        ("<2", ["mine/0"], ["<2", "==2.4.0"]),
        ("==1.53.0", [], ["==1.53.0", "==2.4.0"]),
    ],
)
def test_a_range_that_was_ended_stays_so_unless_the_diff_is_named(
    series, folder, refresh, releases, only, wanted
):
    series(FIVE)
    edit(folder / "series.toml", "diff =", f'dali = "{releases}"\ndiff =')
    for _ in range(2):
        refresh(*only)
        assert [patch.dali for patch in load_series([folder])] == wanted


def test_a_diff_that_still_fits_is_left_as_it_is(newer, series, folder, refresh):
    series(FIVE)
    edit(newer / HEADER, "three\nand a half\n", "line 3\n")
    edit(newer / HEADER, "line 1\n", "zero\nline 1\n")
    before = snapshot(folder)
    assert statuses(refresh()) == ["applies"]
    assert snapshot(folder) == before


def test_sources_that_header_trees_lack_stay_in_the_diff(newer, series, folder, refresh):
    series(SOURCE + FIVE)
    (outcome,) = refresh("0")
    assert "not merged, because only a checkout has it: dali/core/a.cc" in outcome.detail
    os.renames(newer / "dali", newer / "include/dali")
    (newer / "CMakeLists.txt").touch()
    (newer / "dali/core").mkdir(parents=True)
    (newer / "dali/core/a.cc").write_text("a\nc\n")
    apply_series(newer, load_series([folder]), "2.4.0")
    assert (newer / "dali/core/a.cc").read_text() == "b\nc\n"
    assert "five" in (newer / "include" / HEADER).read_text()


def test_a_renamed_file_takes_the_releases_changes_along(newer, series, folder, refresh):
    head = f"diff --git a/{HEADER} b/dali/b.h\nrename from {HEADER}\nrename to dali/b.h\n"
    series(f"{head}--- a/{HEADER}\n+++ b/dali/b.h\n".encode() + FIVE[FIVE.index(b"@@") :])
    wanted = (newer / HEADER).read_text().replace("line 5\n", "five\n")
    assert statuses(refresh()) == ["refreshed"]
    apply_series(newer, load_series([folder]), "2.4.0")
    assert [path.read_text() for path in newer.glob("dali/**/*.h")] == [wanted]


def test_mistakes_are_explained_and_write_nothing(newer, series, folder, refresh):
    series(FIVE)
    with pytest.raises(UsageError, match="has no patch 'nine'"):
        refresh("nine")
    before = snapshot(folder)
    (newer / HEADER).unlink()
    assert "DALI 2.4.0 has no such file" in refresh()[0].detail
    assert snapshot(folder) == before
    series(FIVE.replace(b"line 4", b"four"))
    with pytest.raises(UsageError, match=r"does not apply to DALI 1\.53\.0"):
        refresh()


def test_a_diff_of_1_53_is_refreshed_to_2_4_and_builds(real_headers, small_project, tmp_path):
    name, folder = "dali/core/boundary.h", small_project / "patches" / "nvidia"
    for side in "ab":
        (tmp_path / side / name).parent.mkdir(parents=True)
        shutil.copyfile(real_headers["1.53.0"] / name, tmp_path / side / name)
    edit(tmp_path / "b" / name, "\nnamespace dali {\n", "\n#define ACME_FIX 1\nnamespace dali {\n")
    diff = subprocess.run(
        ["diff", "-ur", "-U7", "a", "b"], cwd=tmp_path, capture_output=True
    ).stdout
    (folder / "fix.patch").write_bytes(diff)
    (folder / "series.toml").write_text('[[patch]]\nwhy = "Our operator"\ndiff = "fix.patch"\n')
    # A bare module compiles much sooner than the kit's operator.
    edit(small_project / "CMakeLists.txt", "daliforge_add_operators", "daliforge_add_module")
    (small_project / "cpp" / "brighten.cu").write_text(
        f'#include "{name}"\nstatic_assert(ACME_FIX == 1);\n__global__ void Nothing() {{}}\n'
        "void Launch() { Nothing<<<1, 1>>>(); }\n"
    )
    assert statuses(check_series(real_headers["2.4.0"], load_series([folder]), "2.4.0")) == [
        "conflicts"
    ]

    flags = ("--vendor=nvidia", "--from=1.53.0", "--dali=2.4.0", "--json")
    said = daliforge("patch", "refresh", *flags, cwd=small_project).stdout
    assert [one["status"] for one in json.loads(said)] == ["refreshed"]
    built = daliforge("build", "--only=cuda13", "--arch=90", cwd=small_project)
    assert list(small_project.glob("wheelhouse/*+dali.2.4.0*.whl"))
    assert "nvidia/fix is for DALI <2.4.0, which is none of the declared releases" in built.stderr


def test_each_releases_headers_come_from_a_platform_that_has_it(real_headers):
    project = load_project(ROOT)
    for version, wanted in real_headers.items():
        found = released_headers(project, version)
        assert dali_facts(found.parent)["git_sha"] == dali_facts(wanted.parent)["git_sha"]


@pytest.mark.parametrize(("releases", "count"), [("==1.53.0", 1), (">=2", 0), ("", 0)])
def test_only_a_patch_that_no_release_gets_is_stale(small_project, releases, count):
    rule = f'why = "A"\ndali = "{releases}"\nfiles = "a.h"\nline = "a"\nappend = "b"'
    (small_project / "patches/nvidia/series.toml").write_text(f"[[patch]]\n{rule}\n")
    assert len(list(stale_patches(load_project(small_project)))) == count
