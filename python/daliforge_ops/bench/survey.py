"""Takes all of `bench`'s measurements."""

from __future__ import annotations

import importlib.util
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from ..loading.pipeline.tuning import DALIS, Tuning, choose_tuning, cores_per_rank
from . import dataloaders, ours, stock_dali
from .model import Trainer
from .report import describe
from .search import search_tuning, tuning_choices, worker_choices
from .workload import Workload

FORMAT = 1

Result = dict[str, Any]
Progress = Callable[[str], None]


def survey(work: Workload, model: str | None, progress: Progress) -> Result:
    """Every rate is in images a second. A peer that cannot run has a `skipped` reason instead."""
    trainer = Trainer(model, work) if model else None  # A misspelt name should fail at once.
    default = choose_tuning(gpu_decoding=work.placement.gpu_decoding)
    stages = {}
    for stage in (ours.reading, ours.decoding, ours.augmenting):
        progress(stage.__name__)
        stages[stage.__name__] = _guarded(partial(stage, work, default))
    loaders = {"daliforge": _tuned(ours.batches, work, default, progress, "daliforge")}
    stock = choose_tuning(gpu_decoding=work.placement.gpu_decoding, pipelines=1, decoder=DALIS)
    peers = {
        "stock DALI": partial(_tuned, stock_dali.batches, work, stock, progress, "stock DALI"),
        "timm": partial(_by_workers, dataloaders.timm_batches, work, progress, "timm"),
        "albumentations": partial(
            _by_workers, dataloaders.albumentations_batches, work, progress, "albumentations"
        ),
    }
    loaders |= {name: _guarded(measure) for name, measure in peers.items()}
    result = {
        "format": FORMAT,
        "device": torch.cuda.get_device_name(work.placement.device)
        if work.placement.on_gpu
        else "CPU",
        "gpu_decoding": work.placement.gpu_decoding,
        "cores": cores_per_rank(),
        "samples": len(work.samples),
        "batch_size": work.batch_size,
        "img_size": work.size,
        "stages": stages,
        "loaders": loaders,
        "model": None,
    }
    if trainer is not None:
        progress(f"{model}'s training step")
        result["model"] = {"name": model, **_training_rates(trainer, work, loaders["daliforge"])}
    return result


def _training_rates(trainer: Trainer, work: Workload, loader: Result) -> Result:
    untuned = loader["tried"][0]
    resident = next(ours.batches(work, Tuning(**untuned["settings"])))
    alone = work.rate(trainer.steps(itertools.repeat(resident)))
    # A faster loader than the model needs only takes more of the machine from it.
    settings = (untuned if untuned["rate"] > alone else loader)["settings"]
    fed = work.rate(trainer.steps(ours.batches(work, Tuning(**settings))))
    return {"alone": alone, "with_daliforge": fed, "settings": settings}


def _guarded(measure: Callable[[], Result]) -> Result:
    """Peers and bare stages fail on files that the loader copes with. The survey goes on."""
    try:
        return measure()
    except (RuntimeError, OSError, ValueError) as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        return {"skipped": " ".join(lines[:4])[:240]}


def _tuned(
    batches: Callable[[Workload, Tuning], Iterator[object]],
    work: Workload,
    start: Tuning,
    progress: Progress,
    name: str,
) -> Result:
    def rate(tuning: Tuning) -> float:
        progress(f"{name}: {describe(vars(tuning), work.placement.gpu_decoding)}")
        return work.rate(batches(work, tuning))

    choices = tuning_choices(
        cores_per_rank(), gpu_decoding=work.placement.gpu_decoding, in_turns=batches is ours.batches
    )
    best, rates = search_tuning(rate, start, choices)
    tried = [{"settings": vars(tuning), "rate": value} for tuning, value in rates.items()]
    return {"rate": rates[best], "settings": vars(best), "tried": tried}


def _by_workers(
    batches: Callable[[Workload, int], Iterator[object]],
    work: Workload,
    progress: Progress,
    package: str,
) -> Result:
    if importlib.util.find_spec(package) is None:
        return {"skipped": "not installed"}
    tried: list[Result] = []
    for workers in worker_choices(cores_per_rank()):
        progress(f"{package}: workers={workers}")
        rate = work.rate(batches(work, workers), burst=workers)
        tried.append({"settings": {"workers": workers}, "rate": rate})
    return {**max(tried, key=lambda trial: trial["rate"]), "tried": tried}
