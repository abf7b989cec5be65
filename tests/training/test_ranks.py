"""`DataLoader` divides an epoch exactly once, with two real ranks."""

import json
from pathlib import Path

SCRIPT = Path(__file__).with_name("scripts") / "frameworks.py"
# The ranks are forks, so that what they need is imported once.
TORCHRUN = """
import accelerate, datasets, nvidia.dali, pytorch_lightning, torch.distributed.run
torch.distributed.run.main()
"""
EVERY_SAMPLE = list(range(17))


def flat(batches):
    return [label for batch in batches for label in batch]


def test_every_sample_is_seen_once_an_epoch(torch_env, data, tmp_path):
    local = ("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")
    torchrun = ("-c", TORCHRUN, *local, "--nproc_per_node=2", "--start-method=fork", "--run-path")
    torch_env.run(*torchrun, SCRIPT, data / "train", tmp_path, env={"GLOO_SOCKET_IFNAME": "lo"})
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))

    def seen(name, epoch):
        return sorted(flat(first[name][epoch] + second[name][epoch]))

    for name in ("lightning", "lightning's validation", "accelerate", "accelerate, seeded"):
        for epoch in range(2):  # Their samplers pad an epoch.
            assert sorted(set(seen(name, epoch))) == EVERY_SAMPLE, name
            assert len(seen(name, epoch)) == (18 if "lightning" in name else 24), name
        assert (first[name][0] == first[name][1]) == name.endswith("validation"), name
    for mode in ("translated", "deferred"):
        for name in (mode + end for end in ("", ", other seeds", ", a sampler", ", a generator")):
            assert seen(name, 0) == seen(name, 1) == EVERY_SAMPLE, name
            assert first[name][0] != first[name][1], name
        assert second[f"{mode}, corrupt"][0] == [[0], []]
    assert len(set(seen("timm", 0))) == 16
    assert (first["dealt"][0], second["dealt"][0]) == ([[0, 1], [3, 4]], [[2], [0, 1]])
    for rank in (first, second):
        assert (rank["deferred under lightning"], rank["deferred under accelerate"]) == (18, 24)
        assert rank["rates"][0] == rank["rates"][1]
        assert flat(rank["not sharded"][0]) == EVERY_SAMPLE
        assert flat(rank["a distributed sampler"][1]) == rank["that sampler"]
        asked = ("shard=True to give", "distributed=True to create_loader", "different orders")
        assert all(words in text for words, text in zip(asked, rank["refusals"], strict=True))
