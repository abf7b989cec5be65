"""What git and diff print for changes to a checkout must give those changes, or be refused."""

import shutil
import subprocess

import pytest
from vendor_support import commit_all, git, snapshot

from daliforge.errors import UsageError
from daliforge.patching.operations import apply_series, check_series, revert_series

HEADER = "include/dali/core/a.h"
CHANGES = {
    "a header in a new folder": "mkdir dali/ops/acme; echo x > dali/ops/acme/new.h",
    "a new top folder": "mkdir acme; echo x > acme/new.cmake",
    "new files that are no headers": "echo x > acme.cmake; echo y > dali/core/new.cc",
    "a name that other folders have": "mkdir dali/core/acme; echo x > dali/core/acme/CMakeLists.txt"
    "; echo 4 >> dali/core/CMakeLists.txt",
    "a deleted namesake": "rm dali/core/CMakeLists.txt",
    "a rename and an edit": "mv cmake/x.cmake 'cmake/é y.cmake'; echo x >> CMakeLists.txt",
    "a file that has a link": f"sed -i s/^5$/five/ {HEADER}",
}
TOOLS = {
    "git": "git diff HEAD",
    "-p0": "git diff --no-prefix HEAD",
    "mnemonic": "git -c diff.mnemonicPrefix=true diff HEAD",
    "diff": "cd ..; diff -urN -x .git old new",
}


def shell(script, folder):
    return subprocess.run(script, shell=True, cwd=folder, capture_output=True, check=False).stdout


@pytest.fixture
def trees(tmp_path):
    """Two equal checkouts: the first to patch, the second to edit."""
    old = tmp_path / "old"
    others = ("dali/core/CMakeLists.txt", "dali/core/b.cc", "dali/ops/c.cc", "cmake/x.cmake")
    for name in (HEADER, "CMakeLists.txt", *others):
        (old / name).parent.mkdir(parents=True, exist_ok=True)
        (old / name).write_text("".join(f"{line}\n" for line in (name, *range(40))))
    (old / HEADER).with_name("link.h").symlink_to("a.h")
    (old / "third_party/sub").mkdir(parents=True)
    (old / "third_party/sub/s.h").write_text("1\n")
    commit_all(old / "third_party/sub")
    commit_all(old)
    return old, shutil.copytree(old, tmp_path / "new", symlinks=True)


def round_trip(old, new, patches):
    before = snapshot(old)
    for status in ("applied", "already applied"):
        assert apply_series(old, patches, "2.4.0")[0].status == status
        assert snapshot(old) == snapshot(new)
    for _ in range(2):
        revert_series(old, patches, "2.4.0")
        assert snapshot(old) == before


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("change", CHANGES)
def test_every_file_lands_where_it_was_made(trees, series, change, tool):
    old, new = trees
    round_trip(old, new, series(shell(f"{CHANGES[change]}; git add -A; {TOOLS[tool]}", new)))


@pytest.mark.parametrize("in_one_file", [True, False])
def test_a_patch_may_take_back_part_of_an_earlier_one(trees, series, in_one_file):
    old, new = trees
    mails = []
    for edit in (r"s/^5$/five/;s/^30$/30\ndebug/", "/debug/d"):
        shell(f"sed -i '{edit}' {HEADER}", new)
        commit_all(new)
        mails.append(shell("git format-patch --stdout -1", new))
    round_trip(old, new, series(*([b"".join(mails)] if in_one_file else mails)))


def test_a_new_files_place_is_never_a_guess(trees, series):
    old, new = trees
    shell("mkdir -p acme/cmake; echo x > acme/cmake/y; git add -A", new)
    with pytest.raises(UsageError, match="could mean acme/cmake/y or cmake/y"):
        apply_series(old, series(shell(TOOLS["diff"], new)), "2.4.0")
    round_trip(old, new, series(shell(TOOLS["-p0"], new)))
    round_trip(
        old,
        new,
        series(
            shell("mv ../old ../a; ln -s new ../b; cd ..; diff -urN -x .git a b; mv a old", new)
        ),
    )


def test_a_mails_message_is_not_read_as_a_diff(trees, series):
    old, new = trees
    shell("echo x >> CMakeLists.txt", new)
    message = "Subject\n\nBinary files stay.\n@@ -1 +1 @@ was wrong\nSubmodule x 1a2b..3c4d: later"
    git(new, "commit", "-am", message)
    round_trip(old, new, series(shell("git format-patch --stdout -1", new)))


def test_changes_in_a_submodule_are_applied_or_refused(trees, series):
    old, new = trees
    shell("echo 2 >> third_party/sub/s.h; echo x >> CMakeLists.txt", new)
    for form in ("short", "log"):
        with pytest.raises(UsageError, match="--submodule=diff"):
            series(shell(f"git diff --submodule={form}", new))
    round_trip(old, new, series(shell("git diff --submodule=diff", new)))


def test_removing_a_link_never_removes_its_target(trees, series):
    old, new = trees
    patches = series(shell(f"rm include/dali/core/link.h; {TOOLS['diff']}", new))
    with pytest.raises(UsageError, match=r"link\.h, which is a symbolic link"):
        apply_series(old, patches, "2.4.0")
    assert (old / HEADER).is_file()


def test_a_file_that_diff_only_names_is_reported(trees, series):
    old, new = trees
    script = "echo x | tee new.h >> CMakeLists.txt; cd ..; LC_ALL=C diff -ur -x .git old new"
    (outcome,) = check_series(old, series(shell(script, new)), "2.4.0")
    assert outcome.status == "applies"
    assert outcome.detail.endswith("`diff -urN`:\nOnly in new: new.h")
