"""`python -m daliforge_ops.launch` on scripts with timm's and DeepLearningExamples' interfaces."""

import json
import shlex
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).with_name("scripts")
COUNT = 17


@pytest.fixture
def launch(torch_env):
    return lambda *words, **options: torch_env.run("-m", "daliforge_ops.launch", *words, **options)


def flat(batches):
    return [label for batch in batches for label in batch]


def test_two_ranks_under_a_shell_wrapper_and_torchrun_share_the_data(launch, data, tmp_path):
    wrapper = tmp_path / "distributed train.sh"
    script = shlex.quote(str(SCRIPTS / "timm_style.py"))
    local = "--rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1"
    wrapper.write_text(f'n=$1; shift\ntorchrun {local} --nproc_per_node=$n {script} "$@"\n')
    flags = ("--data-dir", data, "--data-backends", "dali-cpu", "--output", tmp_path)
    done = launch(wrapper, "2", *flags, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert "DALI did not run" not in done.stderr

    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    assert [rank["loader"] for rank in ranks] == ["daliforge_ops.timm"] * 2
    for epoch in range(2):
        first, second = (flat(rank["train"][epoch]) for rank in ranks)
        assert len(first) == len(second) == 8
        assert len({*first, *second}) == 16
    assert set(flat(ranks[0]["train"][0])) != set(flat(ranks[0]["train"][1]))
    first, second = (rank["validation"] for rank in ranks)
    assert len(first) == len(second) == 3
    assert sorted(flat(first + second)) == list(range(COUNT))


def test_the_pytorch_backend_leaves_timm_alone(launch, data, tmp_path):
    flags = ("--data-backend=pytorch", "--data-dir", data, "--output", tmp_path)
    launch(SCRIPTS / "timm_style.py", *flags)
    assert json.loads((tmp_path / "0.json").read_text())["loader"] == "timm.data.loader"


@pytest.mark.parametrize(
    ("backend", "loaded"), [("dali-cpu", {"train": [4, 16], "val": [5, COUNT]}), ("pytorch", {})]
)
def test_a_python_wrappers_child_is_reached(launch, data, tmp_path, backend, loaded):
    wrapper = tmp_path / "multiproc.py"
    wrapper.write_text(
        "import subprocess, sys\nsubprocess.check_call([sys.executable, *sys.argv[1:]])"
    )
    done = launch(wrapper, SCRIPTS / "convnets_style.py", "--data-backends", backend, data)
    assert json.loads(done.stdout) == {"backend": backend, **loaded}
    assert "DALI did not run" not in done.stderr


@pytest.mark.parametrize("started", ["script.py", "wrapper.sh"])
def test_a_script_whose_loader_was_never_replaced_is_reported(launch, tmp_path, started):
    (tmp_path / "script.py").write_text("import sys\nsys.modules['torch'] = sys")
    (tmp_path / "wrapper.sh").write_text("python -c pass\npython script.py\ntrue\n")
    assert launch(started, cwd=tmp_path).stderr.count("DALI did not run: script.py never") == 1
    assert not launch(started, "--data-backends=pytorch", cwd=tmp_path).stderr


def test_a_refusal_names_the_scripts_flag_and_corrupt_files_can_be_skipped(launch, data, tmp_path):
    script = """
import sys
from timm.data import create_loader
files = [(sys.argv[1], 0), ("absent.jpg", 1)]
print([labels.tolist() for _, labels in create_loader(files, 8, 2, device="cpu")])
create_loader(files, 8, 2, device="cpu", re_split=True)
"""
    (tmp_path / "script.py").write_text(script)
    words = (data / "val" / "00" / "image.jpg", "--skip-corrupt", "--data-backends", "dali-cpu")
    done = launch(tmp_path / "script.py", *words, status=1)
    assert done.stdout == "[[0]]\n"
    assert "Left out 1 corrupt file(s): absent.jpg." in done.stderr
    assert "--resplit" in done.stderr.splitlines()[-1]
    assert "--data-backends pytorch" in done.stderr.splitlines()[-1]


def test_arguments_exit_status_and_the_users_sitecustomize_are_kept(launch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nprint('customised', sys.argv[0])")
    (tmp_path / "script.py").write_text("import sys\nprint(__name__, sys.argv[1:])\nsys.exit(7)")
    words = ("script.py", "a b", "--data-backend", "dali-gpu", "$HOME", "--help")
    done = launch(*words, cwd=tmp_path, env={"PYTHONPATH": tmp_path}, status=7)
    assert done.stdout.splitlines()[-1] == "__main__ ['a b', '$HOME', '--help']"
    assert done.stdout.splitlines()[-2] == "customised script.py"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Name the script"),
        (["absent.py"], "no script or program 'absent.py'"),
        (["x.py", "--data-backends", "dali"], "not 'dali'"),
        (["x.py", "--data-backends"], "must be dali-gpu, dali-cpu, pytorch"),
    ],
)
def test_bad_usage(launch, words, message):
    assert message in launch(*words, status=2).stderr
