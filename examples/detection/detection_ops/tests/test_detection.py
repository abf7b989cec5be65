import itertools
import struct

import numpy as np
import pytest

import detection_ops

RNG = np.random.default_rng(0)


def random_boxes(count):
    corners = RNG.uniform(0, 100, (count, 2))
    boxes = np.hstack([corners, corners + RNG.uniform(0, 40, (count, 2))])
    return boxes.astype("f"), RNG.permutation(count).astype("f")


BOXES, SCORES = zip(*map(random_boxes, (0, 1, 37, 900)), strict=True)
MASKS = [RNG.integers(0, 2, shape, np.uint8) * 7 for shape in [(0, 5), (1, 1), (9, 4), (70, 90)]]


def encoded(mask):
    runs = ([len(list(run)), value] for value, run in itertools.groupby(mask.ravel().tolist()))
    return struct.pack("<HH", *mask.shape) + bytes(itertools.chain(*runs))


def as_lists(arrays):
    return [(one if isinstance(one, np.ndarray) else one.numpy()).tolist() for one in arrays]


def in_a_pipeline(graph, device, *inputs):
    from nvidia import dali

    pipeline = dali.Pipeline(len(inputs[0]), 2, 0 if device == "gpu" else None)
    with pipeline:
        pipeline.set_outputs(
            graph(*(dali.fn.external_source([list(x)], cycle=True) for x in inputs))
        )
    pipeline.build()
    (batch,) = [pipeline.run() for _ in range(3)][-1]
    return [np.array(one).tolist() for one in (batch.as_cpu() if device == "gpu" else batch)]


def test_nms_drops_what_a_better_box_covers(device):
    boxes = np.float32([[0, 0, 10, 10], [1, 0, 11, 10], [8, 8, 20, 20], [0, 0, 10, 10]])
    assert detection_ops.nms(boxes, np.float32([2, 3, 1, 3]), device=device).tolist() == [1, 2]


@pytest.mark.parametrize("iou", [0.1, 0.5])
def test_nms_equals_torchvisions(iou):
    torch, vision = (pytest.importorskip(name) for name in ("torch", "torchvision.ops"))
    pairs = zip(BOXES, SCORES, strict=True)
    expected = [vision.nms(*map(torch.from_numpy, pair), iou).tolist() for pair in pairs]
    assert as_lists(detection_ops.nms(BOXES, SCORES, iou=iou)) == expected


@pytest.mark.gpu
@pytest.mark.parametrize("iou", [0.1, 0.5])
def test_nms_on_the_gpu_equals_the_cpus(iou):
    found = detection_ops.nms(BOXES, SCORES, iou=iou, device="gpu")
    assert as_lists(found) == as_lists(detection_ops.nms(BOXES, SCORES, iou=iou))


@pytest.mark.dali
def test_nms_in_a_pipeline(device):
    found = in_a_pipeline(lambda *x: detection_ops.fn.nms(*x, device=device), device, BOXES, SCORES)
    assert found == as_lists(detection_ops.nms(BOXES, SCORES))


def test_masks_are_decoded_to_the_device(device):
    assert as_lists(
        detection_ops.decode_mask(list(map(encoded, MASKS)), device=device)
    ) == as_lists(MASKS)
    spread = np.frombuffer(encoded(MASKS[2]), np.uint8).repeat(2)[::2]
    assert as_lists([detection_ops.decode_mask(spread, device=device)]) == as_lists(MASKS[2:3])
    with pytest.raises(ValueError, match="the runs cover 0 of 1 pixels"):
        detection_ops.decode_mask(encoded(MASKS[1])[:4], device=device)


@pytest.mark.dali
def test_masks_in_a_pipeline(device):
    files = [np.frombuffer(encoded(mask), np.uint8).copy() for mask in MASKS]
    where = "mixed" if device == "gpu" else "cpu"
    found = in_a_pipeline(lambda x: detection_ops.fn.decode_mask(x, device=where), device, files)
    assert found == as_lists(MASKS)
