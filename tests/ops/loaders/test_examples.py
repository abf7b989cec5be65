"""The examples run, and give what they say."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from made_up import DEVICE, encode, textured, write

EXAMPLES = Path(__file__).parents[3] / "examples"


def write_video(path, frames):
    """In VP9, because DALI decodes H.264 on the GPU only."""
    cv2 = pytest.importorskip("cv2")
    path.parent.mkdir()
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"vp09"), 10, (192, 144))
    for number in range(frames):
        writer.write(np.asarray(textured(192, 144, number)))
    writer.release()


def test_video_files_become_clips_that_train_a_model(tmp_path, capsys):
    write_video(tmp_path / "jump" / "clip.mp4", 8)
    write_video(tmp_path / "run" / "clip.mp4", 12)
    example = runpy.run_path(str(EXAMPLES / "video_clips.py"))
    example["main"](tmp_path, "gpu" if DEVICE == "cuda" else "cpu")
    steps = re.findall(
        r"clips \(\d, 3, 4, 112, 112\), labels \[(.*)\], loss \d", capsys.readouterr().out
    )
    labels = ", ".join(steps).split(", ")
    assert sorted(labels) == list("00111")


def test_the_albumentations_recipe_and_ours_give_alike_images(tmp_path, capsys):
    pytest.importorskip("albumentations")
    for seed in range(20):
        image = textured(seed=seed).point([*range(256), *(v // 2 for v in range(256)), *[40] * 256])
        write(tmp_path / "any" / f"{seed}.png", encode(image, "PNG"))
    runpy.run_path(str(EXAMPLES / "from_albumentations.py"))["main"](tmp_path, "15")
    theirs, ours = (line.split()[1:] for line in capsys.readouterr().out.splitlines())
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), atol=0.1)
    assert np.ptp(np.array(ours[:3], float)) > 0.8  # The channels can be told apart.
