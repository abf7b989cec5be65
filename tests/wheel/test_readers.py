"""The ELF, fatbin and archive readers: right on real files, and quick to refuse any others."""

import contextlib
import random
import stat
import struct
import warnings
import zipfile

import pytest
from gpu_sections import bundle
from support import daliforge, run

from daliforge.runtime.contract.elf import build_id
from daliforge.wheel import fatbin, reader
from daliforge.wheel.audit import audit
from daliforge.wheel.elf import ElfError, read_elf
from daliforge.wheel.fatbin import FatbinError, nvidia_code
from daliforge.wheel.reader import BadWheelError, Wheel

NAME = "thing-1.0-py3-none-any.whl"
EXTREMES = (b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\1\0\0\0", b"\0\0\0\0\0\0\0\x80")


def mutations(data, count, regions=None):
    """Seeded damage: cuts, and random or extreme values within `regions`."""
    draw = random.Random(5)
    for _ in range(count):
        copy = bytearray(data)
        for _ in range(draw.randint(1, 4)):
            at = draw.randrange(*draw.choice(regions or [(0, len(data))]))
            patch = draw.choice([*EXTREMES, draw.randbytes(1), draw.randbytes(1)])
            copy[at : at + len(patch)] = patch
        yield bytes(copy[: draw.randrange(len(copy))] if draw.random() < 0.1 else copy)


def outcomes(parse, inputs, error):
    """Whether inputs were both accepted and refused. Any other exception fails the test."""
    accepted = total = 0
    for data in inputs:
        total += 1
        with contextlib.suppress(error):
            parse(data)
            accepted += 1
    return 0 < accepted < total


@pytest.fixture(scope="module")
def nv_fatbin(gpu_library):
    section = next(one for one in read_elf(gpu_library).sections if one.name == ".nv_fatbin")
    return gpu_library.read_bytes()[section.start : section.end]


def test_fatbins_give_cubins_ptx_and_suffixes(nv_fatbin):
    code = nvidia_code(nv_fatbin, 0, len(nv_fatbin))
    assert fatbin.in_order(code.cubins) == (75, 80, 86, "90a", "100f")
    assert (code.ptx, code.cuda_majors) == ({80}, {13})


def amd_code(*span):
    return fatbin.union(part.code for part in fatbin.amd_parts(*span))


def test_amd_bundles_give_their_targets():
    host, amd = b"host-x86_64-unknown-linux", b"hipv4-amdgcn-amd-amdhsa--"
    data = bundle(host, amd + b"gfx90a:xnack-").ljust(4096, b"\0") + bundle(amd + b"gfx1201")
    assert fatbin.in_order(amd_code(data, 0, len(data)).cubins) == ("gfx90a", "gfx1201")


def test_code_in_an_unknown_format_is_noted(compile_library, make_wheel, tmp_path):
    source = '__attribute__((section(".hip_fatbin"), used)) static char code[] = "CCOB1234";'
    library = compile_library(tmp_path / "libx.so", source)
    report = audit(make_wheel({"libx.so": library.read_bytes()}))
    assert not report.problems and "was not read" in report.notes[0]


def test_elf_agrees_with_binutils(dali_libs, toolchain):
    library = dali_libs() / "libdali_core.so"
    tool = str(toolchain.host.path).rpartition("-")[0] + "-readelf"
    rows = [line.split() for line in run(tool, "--dyn-syms", "-W", library).stdout.splitlines()]
    symbols = [row for row in rows if len(row) > 7 and row[4] in ("GLOBAL", "WEAK", "UNIQUE")]
    elf = read_elf(library)
    assert elf.exports == {row[7].partition("@")[0] for row in symbols if row[6] != "UND"}
    assert elf.imports == {
        row[7].partition("@")[0] for row in symbols if (row[4], row[6]) == ("GLOBAL", "UND")
    }
    assert f"Build ID: {build_id(library)}\n" in run(tool, "-n", library).stdout


def test_fuzz_elf(gpu_library, tmp_path):
    data = gpu_library.read_bytes()
    tables = [one for one in read_elf(gpu_library).sections if one.name[:4] in (".dyn", ".gnu")]
    section_table = struct.unpack_from("<Q", data, 0x28)[0]
    regions = [(4, 64), (section_table, len(data)), *((one.start, one.end) for one in tables)]

    def parse(damaged):
        (tmp_path / "lib.so").write_bytes(damaged)
        build_id(tmp_path / "lib.so")
        read_elf(tmp_path / "lib.so")

    assert outcomes(parse, mutations(data, 400, regions), ElfError)


def test_fuzz_fatbin(nv_fatbin):
    found = list(fatbin.containers(nv_fatbin, 0, len(nv_fatbin)))
    headers = [(0, 16), *((one.start, one.start + 48) for each in found for one in each.entries)]

    def parse(data):
        fatbin.in_order(nvidia_code(data, 0, len(data)).cubins)

    assert outcomes(parse, mutations(nv_fatbin, 3000, headers), FatbinError)


def test_fuzz_bundle():
    data = bundle(b"host-x86_64-unknown-linux", b"hipv4-amdgcn-amd-amdhsa--gfx942") * 2

    def parse(data):
        fatbin.in_order(amd_code(data, 0, len(data)).cubins)

    assert outcomes(parse, mutations(data, 3000), FatbinError)


def test_fuzz_archive(make_wheel):
    path = make_wheel({"thing/__init__.py": b"x = 1\n" * 20}, tag="py3-none-any")
    verdicts = set()
    for data in mutations(path.read_bytes(), 1500):
        path.write_bytes(data)
        verdicts.add(bool(audit(path).problems))
    assert verdicts == {True, False}


@pytest.mark.parametrize("member", ["manifest.json", "METADATA", "WHEEL"])
def test_fuzz_metadata(draft, member):
    for library in draft.package.glob("*.so"):
        library.unlink()
    path = next(draft.folder.rglob(member))
    verdicts = set()
    for data in mutations(path.read_bytes(), 100):
        path.write_bytes(data)
        verdicts.add(audit(draft.pack()).problems)
    assert len(verdicts) > 1


def archive_with(folder, *members, method=zipfile.ZIP_DEFLATED):
    with warnings.catch_warnings(), zipfile.ZipFile(folder / NAME, "w", method) as archive:
        warnings.simplefilter("ignore")  # About duplicate names.
        for name, content in [("thing-1.0.dist-info/RECORD", b""), *members]:
            archive.writestr(name, content)
    return folder / NAME


@pytest.mark.parametrize(
    "name", ["../out.py", "a/../../out.py", "/etc/out", "a\\..\\out", "C:/out", "a//b", "./a"]
)
def test_a_path_that_leaves_the_archive(tmp_path, name):
    with pytest.raises(BadWheelError, match="leaves the archive"):
        Wheel(archive_with(tmp_path, (name, b"")))


def test_other_unsafe_members(tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    for members, reason in [
        ([(link, b"/etc")], "symbolic link"),
        ([("a", b"1"), ("a", b"2")], "occurs twice"),
        ([("a", b""), ("a/b", b"")], "both a file and a folder"),
        ([("a" * 256, b"")], "too long"),
        ([("other-1.0.dist-info/RECORD", b"")], "2 .dist-info folders"),
    ]:
        with pytest.raises(BadWheelError, match=reason):
            Wheel(archive_with(tmp_path, *members))
    with pytest.raises(BadWheelError, match="a method other than deflate"):
        Wheel(archive_with(tmp_path, method=zipfile.ZIP_BZIP2))


def test_a_zip_bomb_is_refused_before_it_is_unpacked(tmp_path):
    bomb = archive_with(tmp_path, ("zeros", bytes(reader.RATIO_FROM + 1)))
    assert "the limit is 100 times its own size" in daliforge("audit", bomb, status=1).stdout
    slim = daliforge("slim", bomb, "--arch=90", "--out", tmp_path / "out", status=1)
    assert "would unpack to 64 MiB" in slim.stderr


def test_a_member_that_understates_its_size_is_not_unpacked(tmp_path):
    path = archive_with(tmp_path, ("zeros", bytes(1 << 22)))
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 1 << 22), struct.pack("<I", 10)))
    with Wheel(path) as wheel, pytest.raises(BadWheelError, match="zeros is cut off or damaged"):
        wheel.extract("zeros", tmp_path / "zeros")
    assert (tmp_path / "zeros").stat().st_size <= 10


def test_too_many_members(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_MEMBERS", 3)
    with pytest.raises(BadWheelError, match="more than 3 files"):
        Wheel(archive_with(tmp_path, *((name, b"") for name in "abc")))


def test_a_cut_off_wheel_does_not_stop_the_others(sound_wheel, tmp_path):
    cut = tmp_path / sound_wheel.name
    cut.write_bytes(sound_wheel.read_bytes()[:-100])
    output = daliforge("audit", cut, sound_wheel, status=1).stdout
    assert "cut off or damaged" in output and f"{sound_wheel}: ok" in output


def test_a_missing_wheel_is_bad_usage(tmp_path):
    assert "no-such.whl" in daliforge("audit", tmp_path / "no-such.whl", status=2).stderr
