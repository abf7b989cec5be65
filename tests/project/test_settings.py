"""Configuration: what it means, and what a mistake in it gets."""

import json
import re

import pytest
from support import daliforge

from daliforge.errors import UsageError
from daliforge.patching.misplaced import refuse_unread_patches
from daliforge.project.choose import Overrides, choose, running_python
from daliforge.project.config import find_project, load_project
from daliforge.project.lock import Lock
from daliforge.project.variants import declared_variants

GOOD = """\
[project]
name = "My_Ops"
version = "1.2"

[tool.daliforge]
package = "my_ops"
python = ["3.10", "3.11", "3.12", "3.13"]

[tool.daliforge.platforms]
cuda11 = { dali = ["1.34.0"] }
cuda12 = { dali = ["1.53.0", "2.4.0"] }
"""
PIN = 'pins = [{ platform = "%s", dali = "2.4.0"%s }]\n'
ACME = 'releases = { cuda12 = ["2.4.0"] }\n'


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "my_ops").mkdir(exist_ok=True)
        (tmp_path / "my_ops" / "__init__.py").touch()
        (tmp_path / "pyproject.toml").write_bytes(text.encode(encoding))
        return tmp_path

    return write


def ids(variants):
    return [variant.id for variant in variants]


def test_the_matrix_leaves_out_pythons_that_a_release_lacks(write):
    listed = json.loads(daliforge("matrix", "--json", cwd=write(GOOD) / "my_ops").stdout)
    assert len(listed) == 3 + 4 + 4
    assert "cuda11-dali1.34.0-cp313" not in [entry["id"] for entry in listed]
    assert listed[-1]["id"] == "cuda12-dali2.4.0-cp313"
    assert listed[-1]["distribution"] == "my-ops-cuda12"
    assert listed[-1]["version"] == "1.2+dali.2.4.0"


def test_outside_any_project_the_toolkits_own_is_used(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.ruff]\nline-length = 1\n[tool.hatch]\n")
    project = find_project(tmp_path)
    assert (project.metadata.name, project.metadata.dependencies) == ("daliforge-ops", ())
    assert project.lock_path == tmp_path / "daliforge.lock"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("package =", "pakage =", "tool.daliforge.pakage. Did you mean 'package'?"),
        ("python =", "cxx_flags = []\npython =", "Did you mean 'cxx-flags'?"),
        ('{ dali = ["1.34.0"]', '{ dail = ["1.34.0"]', "cuda11.dail. Did you mean 'dali'?"),
        ("cuda12 =", "cuda-12 =", "Did you mean 'cuda12'?"),
        ("tool.daliforge", "tool.dali-forge", "Did you mean [tool.daliforge]?"),
        ("tool.daliforge", "tools.daliforge", "Did you mean [tool.daliforge]?"),
        ("tool.daliforge", "daliforge", "Did you mean [tool.daliforge]?"),
        ('"3.10"', "3.10", 'python[0]: write it in quotes, like "3.12" (found 3.1)'),
        ('"3.10"', '"3.14t"', "python[0]: daliforge does not build for free-threaded Pythons"),
        ('"3.10"', '"3.12.1"', "write a major and a minor version, like \"3.12\" (found '3.12.1')"),
        ('"1.34.0"', '"1.34"', 'write a version of three numbers, like "2.4.0"'),
        ("package =", 'import-name = "a-b"\npackage =', "write a name that Python can import"),
        ("package =", 'format = "1"\npackage =', "format: write the number without quotes"),
        ("package =", "cmake-defines.A = [1]\npackage =", "cmake-defines.A: write text in quotes"),
        ('["1.34.0"]', '"1.34.0"', "should be a list"),
        ('{ dali = ["1.34.0"] }', '["1.34.0"]', "should be a table"),
        ('["1.34.0"]', '["1.34.0"], arch = ["ampere"]', "an architecture looks like"),
        ('["1.34.0"]', '["1.34.0"], arch = ["gfx90a"]', "gfx90a is not a cuda architecture"),
        ('["1.34.0"]', '["1.34.0"], compiler = "gcc"', "'nvcc', 'clang' or 'hip'"),
        ('["1.34.0"]', '["1.34.0"], compiler = "hip"', "hip does not compile for cuda11"),
        ('"my_ops"', '"nowhere"', "is not a Python package"),
        ('version = "1.2"', 'dynamic = ["version"]', "git reports none"),
        ('version = "1.2"', "", "gives no version"),
        ('"1.2"', '"1.2+mine"', "reserved for DALI's version"),
        ("package =", "format = 2\npackage =", "Upgrade daliforge"),
        ("package =", "package\u00a0=", "Line 6 has a no-break space"),
        ('"my_ops"', "\u201cmy_ops\u201d", "Line 6 has typographic quotes"),
        ("[project]", "```toml\n[project]", "Line 1 has a Markdown fence"),
        ('"3.10"', '"3.8"', "shims need Python 3.10"),
        (
            "[project]",
            '[tool.setuptools.dynamic]\n[project]\ndynamic = ["dependencies"]',
            "dynamic dependencies from another tool",
        ),
        ("[project]", '[project]\nlicense-files = "LICENSE"', "must be a list of globs"),
        ("package =", "package", "not valid TOML"),
        ("[project]", "[[project]]", "Write [project], in single brackets"),
        ("[tool.daliforge]", "[[tool.daliforge]]", "Write [tool.daliforge], in single brackets"),
        (GOOD, "tool = 3", "tool is not a table"),
        ('"1.2"', "1.10", "the version is not in quotes"),
        ("[project]", "[project]\ndependecies = []", "Did you mean 'dependencies'?"),
        (
            "[project]",
            '[project]\nlicense-files = ["COPYING"]',
            "no licence file matches 'COPYING'",
        ),
        ("[project]", '[project]\nlicense-files = ["L**"]', "no licence file matches 'L**'"),
        ("[project]", '[project]\nlicense = { file = "L" }', "no licence file matches 'L'"),
        ('"my_ops"', '"."', "is the project's own folder"),
        ("cuda12 =", 'cxx-flags = ["-g"]\ncuda12 =', "Move it up, under [tool.daliforge]"),
        ("package =", PIN % ("rocm6", "") + "package =", 'platform = "cuda13"; pin that'),
        ("package =", PIN % ("cuda12", ', glibc = "new"') + "package =", 'like "2.28"'),
        ("package =", "metadata.nmae = 1\npackage =", "Did you mean 'name'?"),
    ],
)
def test_a_mistake_is_named(write, old, new, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        declared_variants(find_project(write(GOOD.replace(old, new))))


def test_a_list_of_one_wrong_item_is_not_also_called_empty(write):
    with pytest.raises(UsageError) as caught:
        load_project(write(GOOD.replace('"1.34.0"', '"latest"')))
    assert len(str(caught.value).splitlines()) == 1
    with pytest.raises(UsageError, match="dali: the list is empty; add an item"):
        load_project(write(GOOD.replace('"1.34.0"', "")))


def test_a_mistake_exits_2_without_a_traceback(write):
    done = daliforge("build", cwd=write(GOOD.replace("python =", "pyhton =")), status=2)
    assert "Did you mean 'python'?" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_are_read(write, encoding):
    project = load_project(write(GOOD.replace("\n", "\r\n"), encoding))
    assert len(declared_variants(project)) == 11


def test_another_encoding_is_refused_with_its_line(write):
    with pytest.raises(UsageError, match=r"Line 12 of .* is not UTF-8"):
        load_project(write(GOOD + "# J\xf6rg\n", "cp1252"))


def test_without_the_setting_each_release_gets_the_pythons_that_it_runs_on(write):
    text = re.sub("python = .*", "", GOOD) + 'ppu-cuda12 = { dali = ["1.44.0", "1.53.0"] }'
    assert {one.target: one.python for one in declared_variants(load_project(write(text)))} == {
        "cuda11-dali1.34.0": "3.12",
        "cuda12-dali1.53.0": "3.13",
        "cuda12-dali2.4.0": "3.14",
        "ppu-cuda12-dali1.44.0": "3.13",
        "ppu-cuda12-dali1.53.0": "3.13",
    }


def test_a_projects_pin_adds_a_release_or_changes_one_key(write):
    pins = """
        [[tool.daliforge.pins]]
        platform = "cuda12"
        dali = "1.35.0"
        python = ["3.10"]
        [[tool.daliforge.pins]]
        platform = "cuda12"
        dali = "2.4.0"
        file = "wheels/dali.whl"
    """
    root = write(GOOD.replace('"1.53.0"', '"1.35.0"') + pins)
    added, changed, *_ = declared_variants(load_project(root), "x86_64")[3:]
    assert (added.id, added.dali.cxx_standard) == ("cuda12-dali1.35.0-cp310", 17)
    assert added.arch == changed.arch == (50, 60, 70, 80, 90, 100, 120)
    assert changed.dali.file == root / "wheels" / "dali.whl"
    assert changed.dali.pin.sha256["x86_64"].startswith("8be1bf91")


@pytest.mark.parametrize(
    ("only", "pythons", "expected"),
    [
        (["cuda12-dali2*"], ["3.10"], ["cuda12-dali2.4.0-cp310"]),
        (["cuda11"], ["3.10,312"], ["cuda11-dali1.34.0-cp310", "cuda11-dali1.34.0-cp312"]),
        (["*1.53.0-cp313"], [], ["cuda12-dali1.53.0-cp313"]),
        ([], ["3.13"], ["cuda12-dali1.53.0-cp313", "cuda12-dali2.4.0-cp313"]),
        (["cuda12-dali2.4.0"], [], [f"cuda12-dali2.4.0-cp{running_python().replace('.', '')}"]),
    ],
)
def test_choosing_variants(write, only, pythons, expected):
    assert ids(choose(load_project(write(GOOD)), only, pythons)) == expected


@pytest.mark.parametrize(
    ("only", "pythons", "overrides", "message"),
    [
        (["cuda12-dali2.4"], [], Overrides(), "Did you mean 'cuda12-dali2.4.0'?"),
        (["cuda11"], ["3.13"], Overrides(), "allow 3.10, 3.11, 3.12"),
        ([], ["3.14"], Overrides(), "Add it to tool.daliforge.python"),
        ([], ["3.9"], Overrides(), "shims need Python 3.10 or later"),
        ([], ["3.14t"], Overrides(), "does not build for free-threaded Pythons"),
        ([], ["pypy"], Overrides(), "write a major and a minor version"),
        ([], [], Overrides(arch="gfx942"), "applies to none"),
        ([], [], Overrides(arch="9"), "an architecture looks like"),
        ([], [], Overrides(compiler="clan"), "Did you mean 'clang'?"),
    ],
)
def test_a_wrong_flag_is_named(write, only, pythons, overrides, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        choose(load_project(write(GOOD)), only, pythons, overrides)


def test_only_a_real_change_counts_as_an_override(write):
    project = load_project(write(GOOD.replace('["1.34.0"]', '["1.34.0"], arch = [90, "8.0"]')))
    same, changed, _ = choose(project, [], ["3.12"], Overrides(arch="80,90", compiler="nvcc"))
    assert (same.overrides, changed.overrides) == ((), (("--arch", "80,90"),))


def test_the_lock_keeps_its_first_value_and_entries_that_it_does_not_know(tmp_path):
    path = tmp_path / "daliforge.lock"
    path.write_text('format = 1\n[other]\nkey = "kept"\n')
    keys = ("dali", "ppu-cuda12", "1.44.0", "x86_64")
    assert [Lock(path).record(keys, value) for value in ("a", "b")] == ["a", "a"]
    assert Lock(path, frozen=True).get(("other", "key")) == "kept"
    path.write_text("format = 2\n")
    with pytest.raises(UsageError, match="Upgrade daliforge"):
        Lock(path).get(keys)


def test_a_new_entry_leaves_the_locks_other_lines_as_they_were(tmp_path):
    path = tmp_path / "daliforge.lock"
    Lock(path).table(("b", "1.0"), lambda: {"sha": {"x y": "a"}, "arch": [80, "90a"], "abi": 1})
    lines = '\n[b."1.0"]\nabi = 1\narch = [\n    80,\n    "90a",\n]\n\n[b."1.0".sha]\n"x y" = "a"\n'
    assert path.read_text().endswith(f"\nformat = 1\n{lines}")
    Lock(path).record(("a", "key"), "value")
    assert path.read_text().endswith(f'\nformat = 1\n\n[a]\nkey = "value"\n{lines}')


def with_file(root, name, text=""):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('prefix = ""', "the platform cuda12 already belongs to NVIDIA"),
        ('prefix = "Acme "', "prefix: write lower-case words, each followed by a dash, like"),
        ('min-driver.cuda = "525"', "min-driver.cuda: write a GPU API and its major version"),
        ('detect.pci = "1abc:0001"', 'like "10de"'),
        ('min-driver.cuda12 = "R525"', 'like "525.60.13"'),
        ('toolchain.program = "bin/hipcc"', "CMake refuses hipcc; name the clang that it runs"),
        ('toolchain.program = "{sdk}/bin/cc"', "write a path inside the toolkit's folder"),
        ('toolchain.runtime = "lib/libacme.so.1"', "toolchain.runtime: write a library's soname"),
        ('toolchain.arch = "gfx942"', "toolchain.arch: Input should be a list, in [ ]"),
        ('toolchain.arch.rocm7 = ["mi300"]', "toolchain.arch.rocm7[0]: an architecture looks like"),
        ('toolchain.arch.rocm = ["gfx942"]', "toolchain.arch.rocm: write a GPU API and its major"),
        ('toolchain.root = "$SDK/cuda"', 'like "{sdk}/cuda"'),
        (
            'dali = { source = "headers", headers-from = "rocm6" }',
            "names no platform to take them from",
        ),
    ],
)
def test_a_mistake_in_a_vendor_is_named(write, text, message):
    root = write(GOOD + 'acme-cuda12 = { dali = ["2.4.0"], arch = [80] }')
    with pytest.raises(UsageError, match=re.escape(message)):
        declared_variants(load_project(with_file(root, "patches/acme/vendor.toml", ACME + text)))


def test_a_pin_in_a_vendor_file_keeps_the_shipped_hashes(write):
    pin = '[[pins]]\nplatform = "cuda12"\ndali = "2.4.0"\ncxx-standard = 23'
    project = load_project(with_file(write(GOOD), "patches/nvidia/vendor.toml", pin))
    first, *_, last = (variant.dali for variant in declared_variants(project))
    assert first.pin.sha256["x86_64"].startswith("9e12ce02")
    assert (last.pin.sha256["x86_64"][:8], last.cxx_standard) == ("8be1bf91", 23)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("nvdia/series.toml", "", "Did you mean 'nvidia'?"),
        ("NVIDIA/0001.patch", "", "Did you mean 'nvidia'?"),
        ("cuda12/series.toml", "", "would not be applied"),
        ("series.toml", "", "is not in a vendor's folder"),
        ("nvidia/series.toml.txt", "", "Rename it to series.toml"),
        ("acme/Vendor.toml", ACME, "Rename it to vendor.toml"),
        ("acme/vendor.toml", ACME + 'toolchain.patches = ["clnag"]', "Did you mean 'clang'?"),
    ],
)
def test_patches_that_no_build_would_read_are_refused(write, name, text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        refuse_unread_patches(load_project(with_file(write(GOOD), f"patches/{name}", text)))


def test_a_host_compiler_is_relative_to_the_project(write):
    root = write(GOOD.replace('["1.34.0"]', '["1.34.0"], host-compiler = "bin/c++"'))
    assert declared_variants(load_project(root))[0].host_compiler == str(root / "bin/c++")


@pytest.mark.slow
def test_a_toolchain_can_be_installed_for_an_undeclared_platform(write):
    done = daliforge("toolchain", "install", "cuda13", cwd=write(GOOD))
    assert done.stdout.splitlines()[1].split()[:2] == ["cuda13", "nvcc"]


def test_matrix_says_when_it_lists_the_toolkits_own_project(write, tmp_path):
    assert "the toolkit's own project is used" in daliforge("matrix", cwd=tmp_path).stderr
    assert daliforge("matrix", cwd=write(GOOD)).stderr == ""
