"""The template's pipelines, really run: GitLab's always, and GitHub's with DALIFORGE_TEST_ACT=1."""

import json
import os
import re
import sys
import sysconfig
import zipfile

import pytest
import yaml
from stand_in_indexes import PASSWORD, SERVERS, USER, pypiserver, small_wheel
from support import Env, daliforge, run

from daliforge.project.choose import running_python
from daliforge.support.paths import cache_root
from daliforge.toolchain import conda

pytestmark = pytest.mark.slow

# The toolkit under test, without the download of its dependencies. This machine may have no GPU,
# so its test job is let through, and the gate has to stop the release.
TOOLKIT = f"""
import os, sys
def main():
    arguments = [word for word in sys.argv[1:] if word != "--require-gpu"]
    os.execv({sys.executable!r}, [{sys.executable!r}, "-m", "daliforge", *arguments])
"""
ACTIONS = {
    "actions/cache@v5": "true",
    "actions/upload-artifact@v6": 'mkdir -p "$STORE/$NAME" && cp -r "$FOLDER"/. "$STORE/$NAME"',
    "actions/download-artifact@v7": 'for one in "$STORE"/$NAME; do cp -rT "$one" "$FOLDER"; done',
}


@pytest.fixture
def server(tmp_path):
    env = Env.create(tmp_path / "server")
    env.install(SERVERS[0])
    with pypiserver(env.root / "bin", env.root) as server:
        yield server


@pytest.fixture
def repository(small_project, server, tmp_path):
    """The template for one Python and architecture, with both pipelines committed and tagged."""
    toolkit = small_wheel(tmp_path, "toolkit", text=TOOLKIT)
    with zipfile.ZipFile(toolkit, "a") as archive:
        script = "[console_scripts]\ndaliforge = toolkit:main\n"
        archive.writestr("toolkit-1.0.dist-info/entry_points.txt", script)
    settings = small_project / "pyproject.toml"
    text = re.sub(r"(?m)^python = .*", f'python = ["{running_python()}"]', settings.read_text())
    settings.write_text(text.replace("cuda13 = { ", "cuda13 = { arch = [90], "))
    run("git", "init", "-q", "-b", "main", cwd=small_project)
    options = ("--only=cuda13", f"--install={toolkit}", f"--repository-url={server.upload}")
    for service, file in {"gitlab": ".gitlab-ci.yml", "github": "wheels.yml"}.items():
        daliforge("ci", service, *options, "--out", file, cwd=small_project)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for command in (("add", "."), (*author, "commit", "-qm", "All"), ("tag", "v0.1.0")):
        run("git", *command, cwd=small_project)
    return small_project


def runner_settings(tools, folder):
    """The warm cache, no GPU, and no container engine."""
    return {
        "PATH": f"{tools}/bin:{sysconfig.get_config_var('BINDIR')}:{os.environ['PATH']}",
        "DALIFORGE_CACHE": cache_root(),
        "CUDA_VISIBLE_DEVICES": "",
        "DOCKER_HOST": f"unix://{folder}/no-engine.sock",
    }


def check_gate(server, whole, publish, artifacts):
    output = whole()
    assert "is CPU-only: no test ran on a device" in output, output[-4000:]
    assert server.filenames("demo-ops") == []
    for path in artifacts.rglob("demo_ops_cuda13-*.json"):
        report = json.loads(path.read_text())
        assert report["tests"]["passed"] > 0
        report |= {"vendor": "nvidia", "devices": [{"name": "stand-in", "arch": 90}]}
        report["gpu_tests"] |= {"passed": 1, "skipped": 0}
        path.write_text(json.dumps(report))
    output = publish()
    assert "Uploaded 2 of 2 wheels" in output, output[-4000:]
    assert len(server.filenames("demo-ops") + server.filenames("demo-ops-cuda13")) == 2


def test_gitlab(repository, server, tmp_path):
    def add_runner(prefix):
        npm = ("npm", "install", "--global", "--prefix", prefix, "gitlab-ci-local@4.75.1")
        run(*npm, env={"PATH": f"{prefix}/bin:{os.environ['PATH']}"})

    specs = ["nodejs 24.*", "rsync"]
    tools = conda.environment("gitlab-ci-local", specs=specs, adjust=add_runner).prefix
    variables = {"CI_COMMIT_TAG": "v0.1.0", "TWINE_USERNAME": USER, "TWINE_PASSWORD": PASSWORD}
    command = [tools / "bin/gitlab-ci-local", "--force-shell-executor", "--shell-isolation"]
    command += [word for pair in variables.items() for word in ("--variable", "=".join(pair))]

    def pipeline(*jobs):
        settings = runner_settings(tools, tmp_path)
        done = run(command[0], *jobs, *command[1:], cwd=repository, env=settings, status=None)
        return done.stdout + done.stderr

    check_gate(server, pipeline, lambda: pipeline("publish"), repository / ".gitlab-ci-local")


@pytest.mark.skipif(not os.environ.get("DALIFORGE_TEST_ACT"), reason="set DALIFORGE_TEST_ACT=1")
def test_github(repository, server, tmp_path):
    tools = conda.environment("act", specs=["act 0.2.*"]).prefix
    (tmp_path / "push.json").write_text('{"ref": "refs/tags/v0.1.0"}')
    command = [tools / "bin/act", "push", "--eventpath", tmp_path / "push.json"]
    command += ["--action-offline-mode", "--no-cache-server", "--container-daemon-socket=-"]
    command += [f"--platform={label}=-self-hosted" for label in ("ubuntu-latest", "self-hosted")]
    command += [f"--secret=TWINE_USERNAME={USER}", f"--secret=TWINE_PASSWORD={PASSWORD}"]
    command += [f"--env=STORE={tmp_path / 'artifacts'}"]
    for number, (action, script) in enumerate(ACTIONS.items()):
        values = {"NAME": "${{ inputs.name || inputs.pattern }}", "FOLDER": "${{ inputs.path }}"}
        document = {
            "name": action,
            "inputs": {name: {"description": name} for name in ("name", "pattern", "path")},
            "runs": {
                "using": "composite",
                "steps": [{"shell": "bash", "run": script, "env": values}],
            },
        }
        (tmp_path / f"action{number}").mkdir()
        (tmp_path / f"action{number}/action.yml").write_text(yaml.safe_dump(document))
        command.append(f"--local-repository={action}={tmp_path / f'action{number}'}")
    workflow = yaml.safe_load((repository / "wheels.yml").read_text())
    workflow["jobs"] = {"publish": {**workflow["jobs"]["publish"], "needs": []}}
    (repository / "again.yml").write_text(yaml.safe_dump(workflow))

    def pipeline(file):
        settings = runner_settings(tools, tmp_path) | {"ACT_DISABLE_VERSION_CHECK": "1"}
        settings |= dict.fromkeys(["XDG_CACHE_HOME", "XDG_CONFIG_HOME"], tmp_path / "act")
        done = run(*command, "--workflows", file, cwd=repository, env=settings, status=None)
        return done.stdout + done.stderr

    runs = (lambda: pipeline("wheels.yml"), lambda: pipeline("again.yml"))
    check_gate(server, *runs, tmp_path / "artifacts")
