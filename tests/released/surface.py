"""Print the public names that an installed daliforge-ops has, and the bytes that its seeds give.

It runs in the environment of the operators, and wrote `operators.json` of each released sample.
"""

import hashlib
import importlib
import inspect
import json

import numpy as np
from nvidia import dali

import daliforge_ops
from daliforge_ops import fn

MODULES = ("", ".fn", ".ops", ".data", ".timm", ".convnets")
DYNAMIC = ("Augment", "Resize", "Mix")
# The native operators have these arguments for the loaders, and the manual does not show them.
INTERNAL = {"program", "window", "padding", "size_before_crop", "sample_prob", "any_mean"}
# Until 0.2.0, these were the defaults.
FLOATS = {"dtype": "float32", "layout": "CHW"}
IMAGES = (np.arange(6 * 41 * 57 * 3, dtype=np.int64) ** 2 // 977 % 256).astype(np.uint8)
IMAGES = IMAGES.reshape(6, 41, 57, 3)
CALLS = {
    "resize": ("resize", {"size": (17, 29), "interpolation": "random", "seed": 1}),
    "resized_crop": ("resized_crop", {"size": 24, "seed": 2}),
    "center_crop": ("center_crop", {"size": 20, "crop_pct": 0.9}),
    "rand": ("augment", {"hflip": 0.5, "policy": "rand-m9-mstd0.5-inc1", "seed": 3}),
    "auto": ("augment", {"vflip": 0.5, "policy": "v0", "interpolation": "random", "seed": 4}),
    "jitter": ("augment", {"color_jitter": (0.4, 0.4, 0.4, 0.1), "blur_prob": 0.5, "seed": 5}),
    "erase": ("augment", {"erase_prob": 0.9, "erase_mode": "pixel", "std": (0.2,) * 3, "seed": 6}),
    "mix": ("mix", {"num_classes": 7, "mixup_alpha": 0.8, "cutmix_alpha": 1.0, "seed": 7}),
    "mix_elem": ("mix", {"num_classes": 7, "cutmix_alpha": 1.0, "mode": "elem", "seed": 8}),
}


def public_names():
    for module in (importlib.import_module(f"daliforge_ops{name}") for name in MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            yield f"{module.__name__}.{name}"
            if inspect.isfunction(value):
                for place, one in enumerate(inspect.signature(value).parameters.values()):
                    if one.kind is one.POSITIONAL_OR_KEYWORD:
                        yield f"{module.__name__}.{name}({place}: {one.name})"
    daliforge_ops.load()
    for schema in (f"daliforge_ops__{name}" for name in DYNAMIC):
        for argument in set(dali.backend.GetSchema(schema).GetArgumentNames()) - INTERNAL:
            yield f"{schema}({argument})"


def digest(outputs):
    return hashlib.sha256(b"".join(np.asarray(one).tobytes() for one in outputs)).hexdigest()


def on_arrays(operator, options):
    if operator == "mix":
        return daliforge_ops.mix(IMAGES, range(6), **options)
    return [getattr(daliforge_ops, operator)(IMAGES, **options)]


def in_a_pipeline(operator, options):
    pipeline = dali.Pipeline(batch_size=len(IMAGES), num_threads=2, device_id=None)
    with pipeline:
        images = dali.fn.external_source(lambda: IMAGES, layout="HWC")
        if operator == "mix":
            labels = dali.fn.external_source(lambda: np.arange(6, dtype=np.int32)[:, None])
            pipeline.set_outputs(*fn.mix(images, labels, **options))
        else:
            pipeline.set_outputs(getattr(fn, operator)(images, **options))
    pipeline.build()
    return [np.array(batch.as_tensor()) for _ in range(2) for batch in pipeline.run()]


if __name__ == "__main__":
    results = {
        f"{name} {way.__name__}": digest(
            way(operator, options | (FLOATS if operator == "augment" else {}))
        )
        for name, (operator, options) in CALLS.items()
        for way in (on_arrays, in_a_pipeline)
    }
    print(json.dumps({"names": sorted(public_names()), "results": results}, indent=1))
