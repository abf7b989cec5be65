import pytest
from PIL import Image


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Each of a split's 17 images is a class of its own, so a label says which sample it is."""
    root = tmp_path_factory.mktemp("data")
    for split in ("train", "val"):
        for number in range(17):
            (root / split / f"{number:02}").mkdir(parents=True)
            Image.new("RGB", (12, 10)).save(root / split / f"{number:02}" / "image.jpg")
    return root
