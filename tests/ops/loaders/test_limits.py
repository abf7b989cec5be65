"""What is too large is refused by name, before it takes memory."""

import os
import resource
import struct
import tarfile
import zlib
from pathlib import Path

import pytest
from made_up import encode, numbered, status_when_forked, write, write_shard
from PIL import Image

from daliforge_ops import _operators
from daliforge_ops.data import DataLoader
from daliforge_ops.loading.datasets.tfrecord import _checksum

HUGE, SIDE = 6 << 30, 16000
SMALL = Image.new("RGB", (37, 21))


class Opened(list):
    def __getitem__(self, index):
        return super().__getitem__(index).open("rb"), 0


def errors_of(dataset):
    for decoder in ("dali", "daliforge"):
        try:
            list(DataLoader(dataset, device="cpu", decoder=decoder))
        except Exception as error:
            yield str(error)
        else:
            yield ""


def cap_memory(growth):
    used = int(Path("/proc/self/status").read_text().split("VmData:")[1].split()[0]) << 10
    resource.setrlimit(resource.RLIMIT_DATA, (used + growth,) * 2)


def with_bytes(content, at, new):
    return content[:at] + new + content[at + len(new) :]


def png():
    content = with_bytes(encode(SMALL, "PNG"), 16, struct.pack(">II", SIDE, SIDE))
    return with_bytes(content, 29, struct.pack(">I", zlib.crc32(content[12:29])))


def tiff():
    content = encode(SMALL, "TIFF")
    for tag, side in ((256, 37), (257, 21)):
        entry = struct.pack("<HHI", tag, 4, 1)
        content = content.replace(entry + struct.pack("<I", side), entry + struct.pack("<I", SIDE))
    return content


sides = struct.pack("<HH", SIDE, SIDE)
OVERSIZED = {
    "png": png(),
    "lossy.webp": with_bytes(encode(SMALL, "WEBP"), 26, sides),
    "lossless.webp": with_bytes(
        encode(SMALL, "WEBP", lossless=True), 21, struct.pack("<I", (SIDE - 1) * (1 + (1 << 14)))
    ),
    "bmp": with_bytes(encode(SMALL, "BMP"), 18, struct.pack("<ii", SIDE, -SIDE)),
    "tiff": tiff(),
    "gif": with_bytes(encode(SMALL, "GIF"), 6, sides),
    "ppm": b"P6 %d %d 255\n" % (SIDE, SIDE),
}


def sparse(path, start, size):
    os.truncate(write(path, start), len(start) + size)
    return path


def with_huge_member(path, name, other, kind=tarfile.REGTYPE):
    write_shard(path, other)
    with tarfile.open(path) as archive:
        archive.getmembers()
        start = path.read_bytes()[: archive.offset]
    member = tarfile.TarInfo(name)
    member.size, member.type = HUGE, kind
    return sparse(path, start + member.tobuf(), HUGE + 1024)


def test_each_is_refused_by_name_under_a_cap_on_memory(tmp_path):
    too_many, too_long = f"claims {SIDE}x{SIDE} pixels", "6,442,450,944 bytes, and the limit is 1"
    length = struct.pack("<Q", HUGE)
    record = length + struct.pack("<I", _checksum(length))
    image, label = {"a.png": numbered(0)}, {"a.cls": b"0"}
    expected = {write(tmp_path / f"a.{n}", one): ("", too_many) for n, one in OVERSIZED.items()}
    expected |= {
        sparse(tmp_path / "file.jpg", b"", HUGE): ("", too_long),
        with_huge_member(tmp_path / "image.tar", "a.png", label): ("/a.png", too_long),
        with_huge_member(tmp_path / "label.tar", "a.cls", image): ("/a.cls", too_long),
        with_huge_member(tmp_path / "header.tar", "a", image, tarfile.XHDTYPE): ("", too_long),
        sparse(tmp_path / "a.tfrecord", record, HUGE + 4): ("", too_long),
    }

    def refuse():
        Image.MAX_IMAGE_PIXELS = None  # As many training scripts have it.
        assert not any(errors_of([(write(tmp_path / "sound.png", numbered(0)), 0)]))
        cap_memory(10**9)
        for path, (member, reason) in expected.items():
            for error in errors_of(path if path.suffix in (".tar", ".tfrecord") else [(path, 0)]):
                assert f"{path}{member}" in error and reason in error, error
        for error in errors_of(Opened([sparse(tmp_path / "opened.jpg", b"", HUGE)])):
            assert "sample 0 of the Opened" in error and too_long in error, error

    assert status_when_forked(refuse, 120) == 0


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("CMYK", "JPEG", {"progressive": True}),
        ("CMYK", "JPEG", {}),
        ("RGB", "PNG", {}),
        ("RGB", "WEBP", {}),
        ("RGBA", "WEBP", {}),
        ("RGB", "WEBP", {"lossless": True}),
        ("RGB", "BMP", {}),
        ("RGB", "PPM", {}),
        ("1", "PPM", {}),
        ("RGB", "TIFF", {}),
        ("I;16B", "TIFF", {}),
        ("RGB", "TIFF", {"big_tiff": True}),
        ("RGB", "JPEG2000", {}),
        ("RGB", "JPEG2000", {"no_jp2": True}),
    ],
)
def test_fn_decodes_limit_holds_for_each_kind_that_is_left_to_dali(mode, kind, options):
    file = encode(Image.new(mode, SMALL.size), kind, **options)
    assert not _operators.prepare([file], max_pixels=37 * 21)[-1][0]
    with pytest.raises(ValueError, match="claims 21x37 pixels"):
        _operators.prepare([file], max_pixels=37 * 21 - 1)
