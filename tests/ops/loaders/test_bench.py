"""`bench` measures everything that it reports, and draws the right conclusions."""

import importlib.util
import json
import re
import signal

import pytest
from made_up import numbered, write_shard
from test_archives import write_records

from daliforge_ops.bench import dataloaders, stock_dali
from daliforge_ops.bench.command import main
from daliforge_ops.bench.report import _verdict, render
from daliforge_ops.bench.search import search_tuning, tuning_choices
from daliforge_ops.bench.workload import Workload
from daliforge_ops.loading.datasets.splits import open_split
from daliforge_ops.loading.pipeline.placement import place
from daliforge_ops.loading.pipeline.tuning import Tuning

QUICK = ["-b", "4", "--img-size", "32", "--seconds", "0.02", "--device", "cpu"]


def test_a_survey_times_every_stage_and_peer(folder, capsys):
    assert main([str(folder), *QUICK, "--model", "test_resnet", "--json"]) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert re.search(r"^timing daliforge: num_threads=\d+ prefetch_depth=2$", printed.err, re.M)
    assert list(result["stages"]) == ["reading", "decoding", "augmenting"]
    assert all(stage["rate"] > 0 for stage in result["stages"].values())
    for name in ("daliforge", "stock DALI", "timm"):
        loader = result["loaders"][name]
        assert {"settings": loader["settings"], "rate": loader["rate"]} in loader["tried"]
    assert {
        trial["settings"]["prefetch_depth"] for trial in result["loaders"]["daliforge"]["tried"]
    } == {2, 3, 4}
    absent = importlib.util.find_spec("albumentations") is None
    assert result["loaders"]["albumentations"].get("skipped") == (
        "not installed" if absent else None
    )
    assert "test_resnet keeps" in render(result)
    for fed, noisy in [(105, False), (300, True)]:
        result["model"] |= {"alone": 100, "with_daliforge": fed}
        assert ("timings are noisy" in render(result)) == noisy


def test_storage_is_called_the_limit_only_if_files_wait_for_it():
    def verdict(reading, latency):
        stages = {"reading": {"rate": reading, "latency": latency, "in_flight": 256}}
        return " ".join(_verdict({"model": None, "stages": stages | {"decoding": {"rate": 500}}}))

    assert "Storage is the limit: a file takes 20.0 ms to arrive, with 256" in verdict(100, 0.02)
    assert "Storage" not in verdict(100, 0) + verdict(900, 0.02)


def test_a_small_unlabelled_shard_with_a_bad_file_can_be_surveyed(tmp_path, capsys):
    write_shard(tmp_path / "0.tar", {"a.png": numbered(0), "b.png": numbered(1), "c.jpg": b"?"})
    assert main([str(tmp_path), *QUICK, "--aa", "none"]) == 0
    report = capsys.readouterr().out
    assert "The slowest stage is" in report
    assert [line for line in report.splitlines() if "stock DALI" in line and "skipped" in line]


@pytest.mark.parametrize("kind", ["WebDataset", "classes", "TFRecord"])
def test_stock_dali_is_timed_on_every_kind_of_archive(tmp_path, kind):
    if kind == "TFRecord":
        write_records(tmp_path / "train.tfrecord", range(3))
    elif kind == "classes":
        write_shard(tmp_path / "all.tar", {"cat/a.JPEG": numbered(0), "dog/b.JPEG": numbered(1)})
    else:
        write_shard(tmp_path / "0.tar", {"a.png": numbered(0), "a.cls": b"0"})
    samples = open_split(tmp_path, "train")
    work = Workload(samples, place("cpu", None), 2, 8, None, 0, 0.01)
    (images,) = next(stock_dali.batches(work, Tuning(1, 2, 1.0)))
    assert images.shape() == [(3, 8, 8)] * 2


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--model", "resnet17"], 2, "no model 'resnet17'"),
        (["--model", "vit_tiny_patch16_224"], 2, "Try --img-size 224"),
        (["--aa", "augmix"], 2, "augmix"),
        (["--device", "gpu"], 2, "device='gpu'"),
    ],
)
def test_bad_arguments_are_named(folder, capsys, arguments, status, message):
    assert main([str(folder), *QUICK, *arguments]) == status
    assert message in capsys.readouterr().err


def test_a_worker_that_hangs_costs_only_its_own_loader(folder, monkeypatch, capsys):
    monkeypatch.setattr(dataloaders, "_SECONDS_FOR_A_BATCH", 0.1)
    monkeypatch.setattr(dataloaders._Images, "__getitem__", lambda *_: signal.pause())
    monkeypatch.setattr("torch.utils.data._utils.MP_STATUS_CHECK_INTERVAL", 0.1)
    assert main([str(folder), *QUICK, "--aa", "none", "--json"]) == 0
    loaders = json.loads(capsys.readouterr().out)["loaders"]
    assert "timed out" in loaders["timm"]["skipped"]
    assert loaders["daliforge"]["rate"] > 0


def test_the_search_finds_the_peak_and_ignores_noise():
    def rate(tuning):
        peak = 100 - 100 * abs(tuning.hw_decoder_load - 0.85)
        return peak * min(tuning.num_threads, 16) + tuning.prefetch_depth

    best, _ = search_tuning(rate, Tuning(8, 3, 1.0), tuning_choices(32, gpu_decoding=True))
    assert best == Tuning(16, 3, 0.85)


@pytest.mark.parametrize(
    ("kept", "said", "unsaid"),
    [(950, "not the bottleneck", "slowest"), (600, "slowest stage is decoding", "not the")],
)
def test_the_report_gives_a_verdict_and_what_to_set(kept, said, unsaid):
    untuned = {"settings": vars(Tuning(8, 3, 1.0)), "rate": 1000}
    ours = {"settings": vars(Tuning(8, 3, 0.85)), "rate": 1200, "tried": [untuned]}
    machine = {"device": "GPU", "gpu_decoding": True, "cores": 8}
    result = {
        **machine,
        "samples": 9,
        "batch_size": 4,
        "img_size": 32,
        "stages": {"reading": {"rate": 9000}, "decoding": {"rate": 1300}},
        "loaders": {"daliforge": ours, "timm": {"rate": 250, "settings": {"workers": 8}}},
        "model": {"name": "net", "alone": 1000, "with_daliforge": kept},
    }
    report = render(result)
    assert said in report
    assert unsaid not in report
    assert ("competes with the model" in report) == (kept == 600)
    assert "With timm it could keep 25% at most." in report
    assert "20% faster:  export DALIFORGE_HW_DECODER_LOAD=0.85" in report

    result["model"]["alone"] = 990
    assert "export" not in render(result)


def test_the_search_compares_the_decoders_and_then_leaves_dalis_setting_alone():
    choices = tuning_choices(8, gpu_decoding=True, in_turns=True)
    speeds = {"dali": 1000, "daliforge": 4000}
    best, rates = search_tuning(lambda one: speeds[one.decoder], Tuning(8, 3, 1.0), choices)
    assert best == Tuning(8, 3, 1.0, decoder="daliforge")
    assert {tuning.hw_decoder_load for tuning in rates} == {1.0}
    tried = [{"settings": vars(tuning), "rate": rate} for tuning, rate in rates.items()]
    ours = {"settings": vars(best), "rate": 4000, "tried": tried}
    work = {"samples": 9, "batch_size": 4, "img_size": 32, "stages": {}, "model": None}
    machine = {"device": "GPU", "gpu_decoding": True, "cores": 8}
    words = " ".join(render({**machine, **work, "loaders": {"daliforge": ours}}).split())
    assert "each decoder decoder=daliforge 4,000 decoder=dali 1,000" in words
    assert "export DALIFORGE_DECODER=daliforge" in words
