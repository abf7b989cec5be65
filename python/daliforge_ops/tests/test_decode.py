"""The JPEG decoder against what Pillow made of the stored files, on arrays and in a pipeline."""

import numpy as np
import pytest

import daliforge_ops
from daliforge_ops import fn
from daliforge_ops.tests import cases
from daliforge_ops.tests.cases import assert_same, to_host


@pytest.fixture(scope="module")
def stored():
    """(file, Pillow's pixels) by name."""
    with np.load(cases.STORED_JPEGS) as arrays:
        names = [name for name in arrays if not name.endswith(".pixels")]
        return {name: (arrays[name].tobytes(), arrays[f"{name}.pixels"]) for name in names}


@pytest.fixture
def jpegs(stored):
    pairs = [pair for name, pair in stored.items() if name != "png"]
    return [file for file, _ in pairs], [pixels for _, pixels in pairs]


@pytest.fixture
def decode(device):
    return lambda files, **options: to_host(daliforge_ops.decode(files, device=device, **options))


def without_middle(file):
    """It still has its end marker, so only decoding shows what is wrong."""
    return file[: len(file) - 300] + b"\0" + file[-2:]


def stopping_early(file):
    """A progressive file without its last scan, which libjpeg makes up for by smoothing."""
    return file[: file.rindex(b"\xff\xc4")] + file[-2:]


def test_every_kind_of_file_gives_pillows_bytes(decode, jpegs):
    files, expected = jpegs
    assert_same(decode(files), expected)
    assert decode([]) == []


def test_a_crop_is_that_part_of_the_whole(decode, jpegs):
    pairs, random = list(zip(*jpegs, strict=True)), np.random.default_rng(0)
    small = [(file, whole) for file, whole in pairs if len(whole) < 100]
    files, wholes = zip(*3 * pairs, *7 * small, strict=True)
    sizes = np.array([whole.shape[:2] for whole in wholes])
    corners = random.integers(sizes)
    crops = np.hstack([corners, 1 + random.integers(sizes - corners)]).tolist()
    expected = [
        whole[top : top + height, left : left + width]
        for whole, (top, left, height, width) in zip(wholes, crops, strict=True)
    ]
    assert_same(decode(files, crop=crops), expected)


def test_damage_is_flagged_for_its_own_sample(decode, stored):
    file, pixels = stored["444"]
    files = [file, file[:-300], file, without_middle(file)]
    images, flags = decode(files, flag_damaged=True)
    assert flags.tolist() == [0, 1, 0, 1]
    assert_same(images[::2], [pixels, pixels])
    for image in images[1::2]:
        assert_same(image[:8], pixels[:8])
        assert (image[-1, -1] == 128).all()
    with pytest.raises(ValueError, match=r"cut short or corrupt \(sample 1\)"):
        decode(files)


def test_a_damaged_progressive_file_is_flagged_and_has_its_earlier_scans(decode, stored):
    file, pixels = stored["progressive-gray"]
    images, flags = decode([file[:-100], file, file[:-100] + file[-2:]], flag_damaged=True)
    assert flags.tolist() == [1, 0, 1]
    for image in images:
        assert_same(image[:8], pixels[:8])
        assert np.abs(image.astype(int) - pixels).max() < 8


def test_blocks_that_are_lost_above_a_crop_are_flagged(decode, stored):
    file = stored["several-groups"][0]
    _, flags = decode([file, file[:2000] + file[4000:]], crop=(100, 0, 8, 8), flag_damaged=True)
    assert flags.tolist() == [0, 1]


def test_what_it_does_not_take_is_refused_with_the_reason(decode, stored):
    good = stored["444"][0]
    frame = good.index(b"\xff\xc0") + 5
    for file, reason in [
        (stopping_early(stored["progressive"][0]), "its scans stop before"),
        (stored["png"][0], "it is not a JPEG file"),
        (b"", "it is not a JPEG file"),
        (good[:frame], "it ends within its header"),
        (good[:frame] + b"\xff" * 4 + good[frame + 4 :], "claims 65535x65535 pixels"),
    ]:
        with pytest.raises(ValueError, match=rf"{reason}.*\(sample 1\)"):
            decode([good, file])
    for file in (good, stored["progressive"][0]):
        with pytest.raises(ValueError, match="max_pixels is 100"):
            decode([file], max_pixels=100)
    for crop in [(0, 0, 1, 1000), (-1, 0, 1, 1), (0, 0, 0, 1), (2**31 - 1, 0, 2, 2)]:
        with pytest.raises(ValueError, match="crop must be"):
            decode([good], crop=crop)
    for files in (good, np.frombuffer(good, np.uint8), [cases.STORED_JPEGS], ["photo.jpg"]):
        with pytest.raises(TypeError, match=r"must be a list .*read_bytes"):
            decode(files)


@pytest.mark.dali
def test_in_a_pipeline_other_files_go_to_dali_in_the_same_batch(device, stored):
    from nvidia import dali

    from daliforge_ops._decoding import dali_can_branch

    cut = {name: (stored[name][0][:-100], None) for name in ("444", "progressive", "png")}
    batches = [
        [stored[name] for name in ("420", "progressive", "restarts", "png")],
        [stored["gray"], cut["444"], stored["411"], stored["flat"]],
        [cut["progressive"], stored["png"], cut["png"], stored["flat"]],
        [stored["png"]] * 4,
    ]
    encoded = [[np.frombuffer(file, np.uint8) for file, _ in batch] for batch in batches]

    @dali.pipeline_def(batch_size=4, num_threads=2, device_id=0 if device == "gpu" else None)
    def graph():
        files = dali.fn.external_source(encoded, cycle=True)
        return fn.decode(files, device="mixed" if device == "gpu" else "cpu", flag_damaged=True)

    if not dali_can_branch():
        with pytest.raises(RuntimeError, match=r"needs DALI 1\.34"):
            graph()
        return
    pipeline = graph()
    pipeline.build()
    for batch in batches * 2:
        images, flags = (out.as_cpu() if device == "gpu" else out for out in pipeline.run())
        assert flags.as_array().tolist() == [pixels is None for _, pixels in batch]
        for image, (_, pixels) in zip(images, batch, strict=True):
            if pixels is not None:
                assert_same(np.array(image), pixels)


@pytest.mark.dali
@pytest.mark.parametrize("name", ["444", "progressive", "png", "without its middle"])
def test_in_a_pipeline_a_damaged_file_is_an_error_by_default(device, stored, name):
    from nvidia import dali

    from daliforge_ops._decoding import dali_can_branch

    if not dali_can_branch():
        pytest.skip("our decoder needs DALI 1.34 or later")
    damaged = stored[name][0][:-100] if name in stored else without_middle(stored["444"][0])
    files = [np.frombuffer(file, np.uint8) for file in (stored["png"][0], damaged)]

    @dali.pipeline_def(batch_size=2, num_threads=2, device_id=0 if device == "gpu" else None)
    def graph():
        encoded = dali.fn.external_source(lambda: files)
        return fn.decode(encoded, device="mixed" if device == "gpu" else "cpu")

    pipeline = graph()
    pipeline.build()
    with pytest.raises((RuntimeError, ValueError), match=r"cut short or corrupt \(sample 1\)"):
        pipeline.run()
