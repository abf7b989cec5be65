"""Print what loaders give for released samples' files. Name a copy of each one's `loaders/`.

It prints a line for each, with the entries that its `batches.json` names. It wrote those files.
"""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import torch
from timm.data import FastCollateMixup
from torchvision import transforms as t

from daliforge_ops.convnets import get_dali_train_loader, get_dali_val_loader
from daliforge_ops.data import DataLoader
from daliforge_ops.tests.cases import STORED_JPEGS
from daliforge_ops.timm import create_loader

OPTIONS = {"is_training": True, "auto_augment": "rand-m9", "re_prob": 0.5, "device": "cpu"}


def digests(loader):
    batches = (b"".join(one.cpu().numpy().tobytes() for one in batch) for batch in loader)
    return [hashlib.sha256(batch).hexdigest() for batch in batches]


def resumed():
    loader = create_loader("images", 8, 2, **OPTIONS)
    loader.load_state_dict(json.loads(Path("state.json").read_text()))
    return digests(loader)


def indexed():
    """The labels, with the stored index where the releases looked for it."""
    shard = Path("shards/validation-0.tar").resolve()
    keys = "Keys(images=('jpg', 'jpeg', 'png', 'webp'), label='cls')"
    identity = f"({str(shard)!r}, {shard.stat().st_size}, {shard.stat().st_mtime_ns}, {keys})"
    os.environ["DALIFORGE_CACHE"] = "cache"
    Path("cache/shards").mkdir(parents=True)
    name = f"cache/shards/{hashlib.sha256(identity.encode()).hexdigest()[:32]}.json"
    then = json.loads(Path(shutil.copy("shard-index.json", name)).read_text())
    loader = create_loader("shards", 8, 6, device="cpu")
    (now,) = (json.loads(path.read_text()) for path in Path("cache/shards").iterdir())
    assert now == then if "left_out" in then else now["samples"] == then["samples"]
    return [label for _, labels in loader for label in labels.tolist()]


def jpegs():
    with np.load(STORED_JPEGS) as stored:
        names = ("420", "444", "gray", "progressive", "png", "restarts")
        return [(stored[name].tobytes(), label) for label, name in enumerate(names)]


def with_a_sampler():
    sampler = torch.utils.data.DistributedSampler(range(6), 1, 0)
    steps = t.Compose([t.RandomResizedCrop(8), t.ToTensor()])
    loader = DataLoader(jpegs(), 2, transform=steps, sampler=sampler, device="cpu")
    loader.load_state_dict(json.loads(Path("data-loader-state.json").read_text()))
    return digests(loader)


def shuffling(mode):
    steps = t.Compose([t.RandomResizedCrop(8), t.PILToTensor()])
    return DataLoader(jpegs(), 2, True, transform=steps, seed=5, mode=mode, device="cpu")


def in_mid_epoch():
    """States of format 2, each from after the first batch of its loader's second epoch."""
    found = {}
    for mode, state in json.loads(Path("data-loader-states.json").read_text()).items():
        (loader := shuffling(mode)).load_state_dict(state)
        found[mode] = digests(loader)
    return found


def seeded():
    """Each shape of recipe, with each decoder."""
    mixup = FastCollateMixup(cutmix_alpha=1.0, mode="elem", num_classes=6)
    timms = [
        {"color_jitter": 0.4, "auto_augment": None, "interpolation": "random"},
        {"collate_fn": mixup, "re_mode": "pixel", "img_dtype": torch.float16},
        {"input_size": (1, 9, 12), "scale": (0.3, 0.5)},
        {"is_training": False, "crop_pct": 0.9},
        {"no_aug": True},
    ]
    transforms = [
        [t.Grayscale(), t.RandomResizedCrop(9), t.RandAugment(), t.ToTensor(), t.RandomErasing()],
        [t.RandomHorizontalFlip(), t.Resize(14), t.RandomCrop(9, 2), t.ColorJitter(0.4, 0.4)],
    ]
    loaders = []
    for decoder in ("dali", "daliforge"):
        both = {"batch_size": 6, "seed": 3, "decoder": decoder, "device": "cpu"}
        loaders += [
            create_loader(jpegs(), **{"input_size": 10, **OPTIONS, **one, **both}) for one in timms
        ]
        loaders += [DataLoader(jpegs(), transform=t.Compose(one), **both) for one in transforms]
    for split in ("train", "val"):
        shutil.copytree("images", f"convnets/{split}")
    torch.manual_seed(3)
    for factory in (get_dali_train_loader, get_dali_val_loader):
        loaders.append(factory(True)("convnets", 8, 6, 2, True)[0])
    return [digest for loader in loaders for digest in digests(loader)]


if __name__ == "__main__":
    for folder in [Path(one).resolve() for one in sys.argv[1:]]:
        os.chdir(folder)
        names = json.loads(Path("batches.json").read_text())
        print(json.dumps({name: globals()[name]() for name in names}))
