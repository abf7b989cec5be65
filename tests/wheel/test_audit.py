"""Each finding of the audit, on a wheel that really has the fault."""

import json
import re
import shutil
import sys
import zipfile

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from gpu_sections import amd_section, cuda_section
from support import PYTHON_TAG, daliforge, run

from daliforge.runtime.contract.manifest import Manifest
from daliforge.wheel import fatbin
from daliforge.wheel.audit import audit, manylinux_tag
from daliforge.wheel.elf import read_elf
from daliforge.wheel.sbom import render

PLAIN = "int answer() { return 42; }"


@pytest.fixture
def finds(dali_libs):
    """Assert that the wheel's problems are these, and no others."""

    def check(wheel, *patterns, libs=None, **options):
        problems = audit(wheel, libs or dali_libs(), **options).problems
        assert len(problems) == len(patterns), problems
        for problem, pattern in zip(problems, patterns, strict=True):
            assert re.search(pattern, problem), problem

    return check


def calling(symbol):
    return f'extern "C" void {symbol}();\nvoid call() {{ {symbol}(); }}'


def own_function(library):
    """A function in DALI's namespace that only this library of DALI's exports."""
    others = [read_elf(path).exports for path in library.parent.iterdir() if path != library]
    return min(
        name
        for name in read_elf(library).exports.difference(*others)
        if name.startswith("_ZN4dali")
    )


def test_a_built_wheel_is_sound(sound_wheel, demo_wheelhouse):
    native, shim = json.loads(
        daliforge("audit", sound_wheel, *demo_wheelhouse.glob("*any.whl"), "--json").stdout
    )
    assert native == {
        "wheel": str(sound_wheel),
        "manylinux": sound_wheel.stem.rpartition("-")[2],
        "cubins": [75, 80, 90, 100, 110, 120],
        "ptx": [120],
        "problems": [],
        "notes": [],
    }
    assert (shim["manylinux"], shim["cubins"], shim["problems"]) == (None, [], [])


def test_nvidias_wheel(dali_wheel):
    (report,) = json.loads(daliforge("audit", dali_wheel("cuda13", "2.4.0"), "--json").stdout)
    assert (report["cubins"], report["ptx"]) == ([75, 80, 90, 100, 110, 120], [120])
    assert report["manylinux"].startswith("manylinux_2_28")
    assert any("/usr/local/cuda/lib64" in note for note in report["notes"])


def test_the_level_is_that_of_auditwheel_show(sound_wheel, compile_library, make_wheel, tmp_path):
    source = '#include <filesystem>\nbool there() { return std::filesystem::exists("x"); }'
    library = compile_library(tmp_path / "libnew.so", source, "-std=c++17")
    wheel = make_wheel({"thing/libnew.so": library.read_bytes()})
    shown = run(sys.executable, "-m", "auditwheel", "show", wheel).stdout
    assert f'"{manylinux_tag(wheel)}"' == re.search(r'tag:\s+("\w+")', shown)[1]
    assert manylinux_tag(wheel) != manylinux_tag(sound_wheel)


def test_a_tag_older_than_the_libraries(draft, compile_library, finds):
    source = '#include <filesystem>\nbool there() { return std::filesystem::exists("x"); }'
    compile_library(draft.package / "libnew.so", source, "-std=c++17")
    finds(draft.pack(), "tagged manylinux_2_17.* only meet manylinux_2_[23]")


def test_a_library_that_nobody_provides(draft, compile_library, finds, tmp_path):
    compile_library(tmp_path / "libelsewhere.so", 'extern "C" void far() {}')
    compile_library(draft.package / "libx.so", calling("far"), f"-L{tmp_path}", "-lelsewhere")
    finds(draft.pack(), "libx.so needs libelsewhere.so")
    assert manylinux_tag(draft.pack()).startswith("linux_")


@pytest.mark.parametrize(
    ("requirement", "name"),
    [
        ("torch>=2", "libc10.so"),
        ("nvidia-cuda-runtime-cu12", "libcudart.so.12"),
        ("nvidia_nvjitlink", "libnvJitLink.so.13"),
    ],
)
def test_a_library_that_a_requirement_ships(
    make_wheel, compile_library, finds, tmp_path, requirement, name
):
    other = compile_library(tmp_path / name, 'extern "C" void far() {}', f"-Wl,-soname,{name}")
    files = {"libx.so": compile_library(tmp_path / "libx.so", calling("far"), other).read_bytes()}
    report = audit(make_wheel(files, requires=[requirement]))
    assert report.problems == ()
    assert report.manylinux.startswith("manylinux")
    assert report.notes[0].endswith(f"provides {name}.")
    finds(make_wheel(files, requires=["nvidia-cufft-cu12"]), f"libx.so needs {name}")


def test_wheels_for_other_systems_are_not_held_to_manylinux(make_wheel, compile_library, tmp_path):
    musl = compile_library(
        tmp_path / "c.so", 'extern "C" void far() {}', "-Wl,-soname,libc.musl.so"
    )
    linked = compile_library(tmp_path / "libx.so", calling("far"), musl).read_bytes()
    for name, platform, files in [
        ("alpine", "musllinux_1_2_x86_64", {"libx.so": linked}),
        ("mac", "macosx_11_0_arm64", {"x.cpython-311-darwin.so": b"\xcf\xfa\xed\xfe"}),
    ]:
        report = audit(make_wheel(files, name=name, tag=f"cp311-cp311-{platform}"))
        assert (report.manylinux, report.problems) == (None, ())
        assert f"is for {platform}" in report.notes[0]


def test_an_empty_rpath_entry_but_not_an_empty_rpath(draft, compile_library, finds):
    library = compile_library(draft.package / "libx.so", PLAIN, "-Wl,-rpath,$ORIGIN/abc")
    whole = library.read_bytes()
    library.write_bytes(whole.replace(b"$ORIGIN/abc", b"$ORIGIN/ab:"))
    finds(draft.pack(), "libx.so has an empty RPATH entry")
    library.write_bytes(whole.replace(b"$ORIGIN/abc", bytes(11)))
    finds(draft.pack())


def test_native_code_in_a_pure_wheel(make_wheel, compile_library, finds, tmp_path):
    library = compile_library(tmp_path / "libx.so", PLAIN).read_bytes()
    finds(make_wheel({"libx.so": library}, tag="py3-none-any"), "but the wheel is tagged any")


def test_another_processor(draft, finds):
    ours = draft.name.removesuffix(".whl").rpartition("2_17_")[2]
    draft.retag(ours, "aarch64" if ours == "x86_64" else "x86_64")
    finds(draft.pack(), *[f"is for {ours}, but"] * 2)


@pytest.mark.parametrize("tags", ["--enable-new-dtags", "--disable-new-dtags"])
@pytest.mark.parametrize("folder", ["/opt/build/lib", "lib", "$ORIGINAL"])
def test_a_leaked_rpath(draft, compile_library, finds, folder, tags):
    compile_library(draft.package / "libx.so", PLAIN, f"-Wl,{tags},-rpath,$ORIGIN/..:{folder}")
    finds(draft.pack(), f"libx.so has the RPATH '{re.escape(folder)}'")


@pytest.mark.parametrize(
    ("source", "flags"), [("const char *here() { return __FILE__; }", ()), (PLAIN, ("-g",))]
)
def test_a_leaked_build_path(draft, compile_library, finds, tmp_path, source, flags):
    root = tmp_path.parent
    compile_library(draft.package / "libx.so", source, *flags)
    finds(draft.pack(), f"contains the build path {re.escape(str(root))}", build_roots=[root])
    compile_library(draft.package / "libx.so", source, *flags, f"-ffile-prefix-map={root}=.")
    finds(draft.pack(), build_roots=[root])


@pytest.mark.parametrize(
    ("text", "leaks"),
    [("/home/ada/ops/flip.cu", True), ("/tmp/socket", False), ("vendor/home/flip.cu", False)],
)
def test_a_build_path_in_anyones_wheel(draft, compile_library, finds, text, leaks):
    compile_library(draft.package / "libx.so", f'const char *text() {{ return "{text}"; }}')
    finds(draft.pack(), *[f"build path {text}"] * leaks)


@pytest.mark.parametrize(
    ("file", "soname"),
    [("libcuda.so.1", "other"), ("libcuda-1a2b3c4d.so.1", "other"), ("libx.so", "libcuda.so.1")],
)
def test_a_bundled_driver(draft, compile_library, finds, file, soname):
    compile_library(draft.package / file, PLAIN, f"-Wl,-soname,{soname}")
    finds(draft.pack(), "is a bundled libcuda.*driver")


def test_a_bundled_dali(draft, dali_libs):
    shutil.copyfile(dali_libs() / "libdali_core.so", draft.package / "libdali_core.so")
    assert any("a bundled libdali_core.so" in one for one in audit(draft.pack()).problems)


def test_a_symbol_that_dali_lacks(draft, compile_library, dali_libs, finds):
    link = (f"-L{dali_libs()}", "-Wl,--no-as-needed", "-ldali")
    compile_library(draft.package / "libx.so", calling("_ZN4dali7NoSuchFnEv"), *link)
    finds(draft.pack(), "needs the symbol _ZN4dali7NoSuchFnEv")
    output = daliforge("audit", draft.pack(), status=1).stdout  # It finds the pinned DALI itself.
    assert "FAILED" in output and "_ZN4dali7NoSuchFnEv" in output


def test_a_symbol_of_a_library_that_is_not_linked(draft, compile_library, dali_libs, finds):
    source = calling(own_function(dali_libs() / "libdali_operators.so"))
    link = (f"-L{dali_libs()}", "-Wl,--no-as-needed", "-ldali")
    compile_library(draft.package / "libx.so", source, *link)
    finds(draft.pack(), "It is in libdali_operators.so")
    compile_library(draft.package / "libx.so", source, *link, "-ldali_operators")
    finds(draft.pack())


def test_a_plugin_without_ldali(draft, compile_library, dali_libs, finds):
    compile_library(draft.package / "libx.so", calling(own_function(dali_libs() / "libdali.so")))
    finds(draft.pack(), "is not linked to libdali.so")


def test_a_plugin_for_another_dali(sound_wheel, dali_libs):
    output = daliforge("audit", sound_wheel, "--dali", dali_libs("cuda12", "1.53.0"), status=1)
    assert "needs version DALI_2.4.0 of libdali.so" in output.stdout


def test_unchecked_symbols_are_noted(sound_wheel):
    assert "symbols were not checked" in audit(sound_wheel).notes[0]


@pytest.mark.parametrize(
    ("old", "new", "pattern"),
    [
        ("cuda130==2.4.0", "cuda120==2.4.0", "name says CUDA 13.*cuda120 says CUDA 12"),
        ("cuda130==2.4.0", "cuda130==1.53.0", "requirement says 1.53.0.*plugin.so says 2.4.0"),
        ("cuda130==2.4.0", "cuda130>=2.4.0", "no requirement for exactly one release"),
        ("demo-ops==0.1.0", "demo-ops==0.2.0", "lacks the requirement demo-ops==0.1.0"),
        ("Name: demo-ops-cuda13", "Name: other", "METADATA says other"),
        ("Summary:", "Requires-Dist: ==\nSummary:", "not a valid requirement"),
    ],
)
def test_metadata_that_disagrees(draft, finds, old, new, pattern):
    draft.edit(draft.dist_info / "METADATA", old, new)
    finds(draft.pack(), pattern)


def test_a_name_of_another_cuda_major(make_wheel, gpu_library, finds):
    wheel = make_wheel({"libkernel.so": gpu_library.read_bytes()}, name="thing-cu12")
    finds(wheel, "its name says CUDA 12, its PTX says CUDA 13", build_roots=[wheel.parent])


def test_a_renamed_wheel(sound_wheel, finds, tmp_path):
    renamed = shutil.copy(sound_wheel, tmp_path / sound_wheel.name.replace("0.1.0", "0.2.0"))
    finds(renamed, "METADATA says", "dist-info folder says", "manifest describes")


def test_a_tag_of_another_python(draft, finds):
    draft.retag(PYTHON_TAG, "cp39")
    finds(draft.pack(), f"tagged cp39, but its modules are for {PYTHON_TAG}", "manifest is for")


def test_tags_that_differ_from_the_name(draft, finds):
    draft.edit(draft.dist_info / "WHEEL", "2_17", "2_28")
    finds(draft.pack(), "not those in WHEEL")


def test_a_vendors_wheel_that_would_fetch_nvidias_dali(draft, finds):
    draft.edit_manifest(lambda manifest: manifest["dali"].update(source="vendor"))
    finds(draft.pack(), "would replace the vendor's DALI")


@pytest.mark.parametrize(
    ("needed", "declared", "passes"),
    [("libacrt.so.1", ["libacrt"], True), ("libacrt.so.1", [], False), ("libhggcrt.so", [], True)],
)
def test_a_library_of_the_vendors_sdk(draft, compile_library, tmp_path, needed, declared, passes):
    sdk = compile_library(tmp_path / needed, "int run() { return 1; }", f"-Wl,-soname,{needed}")
    compile_library(draft.package / "libx.so", "int run(); int x() { return run(); }", sdk)
    draft.edit_manifest(lambda manifest: manifest.update(vendor="acme", sdk_libraries=declared))
    assert any(f"needs {needed}" in one for one in audit(draft.pack()).problems) != passes


def test_a_missing_cubin(draft, finds):
    draft.edit_manifest(lambda manifest: manifest["architectures"]["cubins"].append(121))
    finds(draft.pack(), "lists cubins for 121, but the libraries have 75, 80")


@pytest.mark.parametrize(
    ("declared", "code", "maker", "pattern"),
    [
        ([80, 90], cuda_section([80, 90], [80]), "project", "source file in .*libx.* for sm_90"),
        ([80, 90], cuda_section([80], [90]), "project", "for sm_80, sm_90"),
        ([80, 90], cuda_section([80], [90]), "conda-forge", None),
        ([80, 90], cuda_section([80]), "conda-forge", "libx.* has no GPU code for sm_90"),
        ([86], cuda_section([80]), "conda-forge", None),
        ([80], cuda_section([86]), "conda-forge", "no GPU code for sm_80"),
        (["gfx942"], amd_section([b"gfx942"], [b"gfx90a"]), "project", "no GPU code for gfx942"),
        (["gfx942"], amd_section([b"gfx942:xnack-", b"gfx90a"]), "project", None),
    ],
    ids=range(8),
)
def test_each_file_has_every_architecture(
    draft, compile_library, finds, declared, code, maker, pattern
):
    """Another maker's library may choose among its files by GPU, so it is judged as a whole."""
    for library in draft.package.glob("*.so"):
        library.unlink()
    section = ".hip_fatbin" if code.startswith(fatbin.BUNDLE_MAGIC) else ".nv_fatbin"
    source = f'[[gnu::section("{section}")]] unsigned char code[] = {{{str(list(code))[1:-1]}}};'
    compile_library(draft.package / "libx-abababab.so", source)
    package = {"name": "x", "version": "", "source": maker, "license": ""}
    package["libraries"] = {"libx.so": "ab" * 32}
    changes = {"architectures": {"cubins": declared, "ptx": []}, "bundled": [package]}
    draft.edit_manifest(lambda manifest: manifest.update(changes, plugin=None, module=None))
    finds(draft.pack(), *filter(None, [pattern]))


def test_ptx_that_the_manifest_promises_and_a_library_lacks(draft, finds):
    draft.edit_manifest(lambda manifest: manifest["architectures"].update(ptx=[70]))
    finds(draft.pack(), *["lists PTX for sm_70, which .* lacks"] * 2)


def test_an_executable_stack(draft, compile_library, finds):
    compile_library(draft.package / "libx.so", PLAIN, "-Wl,-z,execstack")
    finds(draft.pack(), "libx.so asks for an executable stack")


def test_a_missing_plugin(draft, finds):
    next(draft.package.glob("*plugin.so")).unlink()
    finds(draft.pack(), "names the plugin .* not in the wheel")


def test_a_later_manifest(draft, finds):
    draft.edit_manifest(lambda manifest: manifest.update(format=2))
    finds(draft.pack(), "has format 2")


def test_a_cut_off_library(draft, finds):
    plugin = next(draft.package.glob("*plugin.so"))
    (draft.package / "libx.so").write_bytes(plugin.read_bytes()[:100_000])
    finds(draft.pack(), "libx.so is a cut-off or damaged ELF")


def test_a_damaged_fatbin(draft, finds):
    plugin = next(draft.package.glob("*plugin.so"))
    start = next(one.start for one in read_elf(plugin).sections if one.name == ".nv_fatbin")
    with plugin.open("r+b") as file:
        file.seek(start + 8)
        file.write(b"\xff" * 8)
    finds(draft.pack(), "fatbin of .*plugin.so is damaged")


@pytest.mark.parametrize(
    ("member", "content", "pattern"),
    [
        ("__init__.py", b"import os", "differs from its hash"),
        ("extra.py", b"", "is not in RECORD"),
        ("__init__.py", None, "is in RECORD, but not in the wheel"),
    ],
)
def test_files_that_record_does_not_vouch_for(
    sound_wheel, rezip, finds, tmp_path, member, content, pattern
):
    changes = {f"demo_ops_cuda13/{member}": content}
    finds(rezip(sound_wheel, tmp_path / sound_wheel.name, changes), pattern)


def test_the_sbom_names_dali_patches_and_toolchain(sound_wheel):
    with zipfile.ZipFile(sound_wheel) as wheel:
        manifest = json.loads(wheel.read("demo_ops_cuda13/manifest.json"))
        (stored,) = (name for name in wheel.namelist() if ".dist-info/sboms/" in name)
        assert wheel.read(stored) == render(Manifest.from_json(manifest))
    manifest["patches"] = [{"name": "ppu/guard", "sha256": "ab" * 32, "status": "applied"}]
    document = json.loads(render(Manifest.from_json(manifest)))
    parts = {part["name"]: part for part in document["components"]}
    assert parts["nvidia-dali-cuda130"]["purl"] == "pkg:pypi/nvidia-dali-cuda130@2.4.0"
    assert parts["nvidia-dali-cuda130"]["hashes"][0]["content"] == manifest["dali"]["sha256"]
    assert parts["ppu/guard"]["hashes"][0]["content"] == "ab" * 32
    assert parts["nvcc"]["version"].startswith("13.")
    assert parts["cuda-nvcc-impl"]["purl"].startswith("pkg:conda/cuda-nvcc-impl@13.")
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(json.dumps(document)) is None


def test_mistaken_arguments_are_named_and_an_unread_wheel_is_not_described(sound_wheel, tmp_path):
    refusal = daliforge("audit", sound_wheel, "--dali", sound_wheel, status=2).stderr
    assert "is neither a DALI wheel" in refusal
    (tmp_path / "notes.txt").touch()
    refusal = daliforge("audit", tmp_path / "notes.txt", status=2).stderr
    assert "notes.txt is not a wheel" in refusal
    (tmp_path / "cut").mkdir()
    (tmp_path / "cut" / sound_wheel.name).write_bytes(sound_wheel.read_bytes()[:500])
    lines = daliforge("audit", tmp_path / "cut", status=1).stdout.splitlines()
    assert [line.split()[0] for line in lines[1:]] == ["PROBLEM"]
