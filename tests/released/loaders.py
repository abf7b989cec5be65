"""Print what loaders give for a released sample's files. Run it in that sample's `loaders/`."""

import hashlib
import json
import pickle
from pathlib import Path

from daliforge_ops.timm import create_loader

OPTIONS = {"is_training": True, "auto_augment": "rand-m9", "re_prob": 0.5, "device": "cpu"}


def digests(loader):
    batches = (images.numpy().tobytes() + labels.numpy().tobytes() for images, labels in loader)
    return [hashlib.sha256(batch).hexdigest() for batch in batches]


def resumed():
    loader = create_loader("images", 8, 2, **OPTIONS)
    loader.load_state_dict(json.loads(Path("state.json").read_text()))
    return digests(loader)


def unpickled():
    return digests(pickle.loads(Path("loader.pickle").read_bytes()))


def indexed():
    """The labels, from the stored index alone: the shard itself is not scanned."""
    from daliforge_ops.loading import shard_index

    shard_index._index_path = lambda *_: Path("shard-index.json")
    shard_index._scan = None
    loader = create_loader("shards", 8, 6, device="cpu")
    return [label for _, labels in loader for label in labels.tolist()]


if __name__ == "__main__":
    print(json.dumps({way.__name__: way() for way in (resumed, unpickled, indexed)}, indent=1))
