"""`DataLoader` shards itself exactly once, with two real ranks."""

import json
from pathlib import Path

SCRIPT = Path(__file__).with_name("scripts") / "frameworks.py"
EVERY_SAMPLE = list(range(17))


def flat(batches):
    return [label for batch in batches for label in batch]


def test_every_sample_is_seen_once_an_epoch(torch_env, data, tmp_path):
    local = ("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")
    torchrun = ("-m", "torch.distributed.run", *local, "--nproc_per_node=2")
    torch_env.run(*torchrun, SCRIPT, data / "train", tmp_path, env={"GLOO_SOCKET_IFNAME": "lo"})
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))

    shuffled = ("lightning", "accelerate", "torchrun", "a random sampler")
    for name in (*shuffled, "lightning's validation"):
        for epoch in range(2):
            assert sorted(flat(first[name][epoch] + second[name][epoch])) == EVERY_SAMPLE, name
        assert (first[name][0] != first[name][1]) == (name in shuffled), name
    for rank in (first, second):
        assert flat(rank["not sharded"][0]) == EVERY_SAMPLE
        assert flat(rank["a distributed sampler"][1]) == rank["that sampler"]
    (warning,) = (tmp_path / "1.log").read_text().splitlines()
    assert "2 ranks, but the training loader is not sharded" in warning
