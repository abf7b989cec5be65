"""Puts a survey into words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..loading.pipeline.tuning import DECODERS, OURS, VARIABLES

# A model that keeps this share of its rate is not held up by its input.
_KEEPS_UP = 0.9
# No loader speeds a model up, so a share above this is noise.
_TOO_GOOD = 1.1
# In seconds for a file. The page cache takes less.
_SLOW_STORAGE = 0.25e-3

_FIXES = {
    "reading": "Put the data on a faster disk, or pack small files into WebDataset shards.",
    "decoding": "Store the images as baseline JPEGs, no larger than training needs.",
    "augmenting": "Use a lighter policy or a smaller image size, or run on a GPU.",
}

Result = Mapping[str, Any]


def render(result: Result) -> str:
    return "\n".join([*_table(result), "", *_verdict(result), *_advice(result)])


def _row(name: str, measured: Result, note: str = "") -> str:
    if "skipped" in measured:
        return f"  {name:<22}{'-':>9}  skipped: {measured['skipped']}"
    return f"  {name:<22}{measured['rate']:>9,.0f}  {note}".rstrip()


def _in_use(settings: Result, gpu_decoding: bool) -> dict[str, Any]:
    unused = [] if gpu_decoding else ["hw_decoder_load", "pipelines", "decoder"]
    unused += ["hw_decoder_load"] if settings.get("decoder") == OURS else []
    return {name: value for name, value in settings.items() if name not in unused}


def describe(settings: Result, gpu_decoding: bool) -> str:
    return " ".join(f"{name}={value}" for name, value in _in_use(settings, gpu_decoding).items())


def _table(result: Result) -> Iterator[str]:
    yield (
        f"{result['device']}, {result['cores']} cores, {result['samples']:,} images, batch "
        f"{result['batch_size']} at {result['img_size']} pixels. In images a second:"
    )
    yield "\nEach stage alone"
    yield from (_row(name, stage) for name, stage in result["stages"].items())
    yield "\nWhole loaders, each at its best settings"
    for name, loader in result["loaders"].items():
        note = describe(loader.get("settings", {}), result["gpu_decoding"])
        yield _row("PyTorch (timm)" if name == "timm" else name, loader, note)
    yield _row("daliforge, untuned", result["loaders"]["daliforge"]["tried"][0])
    yield from _decoders(result["loaders"]["daliforge"]["tried"])
    if model := result["model"]:
        yield f"\nTraining {model['name']}"
        yield _row("with no loader", {"rate": model["alone"]})
        yield _row("with daliforge", {"rate": model["with_daliforge"]})


def _decoders(tried: list[Result]) -> Iterator[str]:
    untuned = tried[0]["settings"]
    rows = [
        _row(f"decoder={decoder}", trial)
        for decoder in DECODERS
        for trial in tried
        if trial["settings"] == {**untuned, "decoder": decoder}
    ]
    if len(rows) > 1:
        yield from ("\nThe untuned loader with each decoder", *rows)


def _verdict(result: Result) -> Iterator[str]:
    model = result["model"]
    if model:
        share = min(1, model["with_daliforge"] / model["alone"])
        answer = "not the bottleneck" if share >= _KEEPS_UP else "holding the model up"
        yield f"With daliforge, input is {answer}: {model['name']} keeps {share:.0%} of its rate."
        if model["with_daliforge"] > model["alone"] * _TOO_GOOD:
            yield "These timings are noisy. Try more --seconds, on a quiet machine."
        for name, loader in result["loaders"].items():
            if name != "daliforge" and loader.get("rate", model["alone"]) < model["alone"]:
                yield f"With {name} it could keep {loader['rate'] / model['alone']:.0%} at most."
        if share >= _KEEPS_UP:
            return
        if result["loaders"]["daliforge"]["rate"] > model["alone"]:
            yield "Alone the loader is fast enough, but it competes with the model for the machine."
    else:
        yield "Add --model NAME to see whether a model would wait for its input."
    rates = {name: stage["rate"] for name, stage in result["stages"].items() if "rate" in stage}
    if rates:
        slowest = min(rates, key=rates.__getitem__)
        yield f"The slowest stage is {slowest}. {_FIXES[slowest]}"
        reading = result["stages"]["reading"]
        if slowest == "reading" and reading["latency"] > _SLOW_STORAGE:
            yield (
                f"Storage is the limit: a file takes {1000 * reading['latency']:.1f} ms to arrive, "
                f"with {reading['in_flight']} reads in flight."
            )


def _advice(result: Result) -> Iterator[str]:
    ours = result["loaders"]["daliforge"]
    untuned = ours["tried"][0]
    changes = [
        f"{VARIABLES[name]}={value}"
        for name, value in _in_use(ours["settings"], result["gpu_decoding"]).items()
        if value != untuned["settings"][name]
    ]
    if result["model"] and untuned["rate"] > result["model"]["alone"]:
        yield "The present settings already deliver more than the model takes: leave them."
    elif changes:
        gain = ours["rate"] / untuned["rate"] - 1
        yield f"For a loader {gain:.0%} faster:  export {' '.join(changes)}"
    else:
        yield "No other setting was faster: leave them as they are."
