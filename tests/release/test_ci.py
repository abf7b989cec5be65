"""The exported pipelines: valid, current, and with users' text kept as text."""

import contextlib
import os
import sys
from importlib import import_module

import pytest
import yaml
from support import ROOT, daliforge, run
from typer import Typer
from typer.main import get_command
from typer.testing import CliRunner

from daliforge.cli import ci
from daliforge.errors import UsageError
from daliforge.project.config import load_project
from daliforge.project.variants import declared_variants
from daliforge.release.ci.pipeline import make_pipeline
from daliforge.scaffold.new import create_project
from daliforge.toolchain import conda

NASTY = "a'b\"c $(touch ran) `touch ran`; ${{ secrets.X }} $HOME #: 算子"
URL = f"https://index.invalid/{NASTY}"
# Records what the scripts pass to it, and does none of it.
RECORDER = '#!/bin/sh\n{ printf "%s\\n" "$PWD" "$@"; } >> "$CALLS"\n'


@pytest.fixture(scope="module")
def lint():
    tools = conda.environment("actionlint", specs=["actionlint 1.7.*", "shellcheck"]).prefix / "bin"

    def check(service, path, status=0):
        if service == "github":
            run(tools / "actionlint", f"-shellcheck={tools / 'shellcheck'}", path, status=status)
        else:
            schema = "--builtin-schema=vendor.gitlab-ci"
            run(sys.executable, "-m", "check_jsonschema", schema, path, status=status)

    return check


@pytest.fixture
def project(tmp_path):
    """With every vendor, in an oddly named folder of its repository."""
    (tmp_path / ".git").mkdir()
    create_project(tmp_path / NASTY, "demo-ops")
    with (tmp_path / NASTY / "pyproject.toml").open("a") as file:
        file.write('ppu-cuda12 = { dali = ["1.53.0"] }\nrocm6 = { dali = ["2.4.0"] }\n')
    return tmp_path / NASTY


@pytest.fixture
def export(project, lint, tmp_path):
    def write(service):
        options = ["--repository-url", URL, "--install", NASTY, "--runner", f"nvidia=gpu,{NASTY}"]
        options += ["--runner", "cuda13=b300"]
        daliforge("ci", service, *options, "--out", tmp_path / "ci.yml", cwd=project)
        lint(service, tmp_path / "ci.yml")
        return yaml.safe_load((tmp_path / "ci.yml").read_text())

    return write


@pytest.fixture
def calls(tmp_path):
    """Runs a job's script in the repository, and gives the lines that its commands recorded."""
    (tmp_path / "bin").mkdir()
    for name in ("python3", "daliforge"):
        (tmp_path / "bin" / name).write_text(RECORDER)
        (tmp_path / "bin" / name).chmod(0o755)

    def execute(script, variables):
        env = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "CALLS": tmp_path / "calls"}
        run("bash", "-ec", script, cwd=tmp_path, env={**env, **variables, "TMPDIR": tmp_path})
        assert not list(tmp_path.rglob("ran"))
        return (tmp_path / "calls").read_text().splitlines()

    return execute


def application(module):
    """One command, to call without a new process."""
    app = Typer()
    app.command()(module.command)
    return app


def github_value(text):
    """What GitHub makes of a value that is one string literal in an expression."""
    assert text.startswith("${{ '") and text.endswith("' }}")
    assert "'" not in text[5:-4].replace("''", "")
    return text[5:-4].replace("''", "'")


@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_our_own_pipelines_are_current_and_valid(service, lint, tmp_path):
    path = ROOT / "ci" / f"{service}.yml"
    assert daliforge("ci", service, "--install", ".", cwd=ROOT).stdout == path.read_text()
    lint(service, path)
    (tmp_path / "broken.yml").write_text(path.read_text().replace("needs:", "neds:"))
    lint(service, tmp_path / "broken.yml", status=1)


def test_github(export, project, calls):
    workflow = export("github")
    jobs = workflow["jobs"]
    platforms = ("cuda12", "cuda13", "ppu-cuda12", "rocm6")
    builds, tests = (
        {
            row["target"]: row["runner"]
            for platform in platforms
            for row in jobs[f"{kind}-{platform}"]["strategy"]["matrix"]["include"]
        }
        for kind in ("build", "test")
    )
    assert set(builds) == set(tests) == {v.target for v in declared_variants(load_project(project))}
    assert builds["cuda12-dali2.4.0"] == builds["rocm6-dali2.4.0"] == ["ubuntu-latest"]
    assert builds["ppu-cuda12-dali1.53.0"] == ["self-hosted", "ppu-sdk"]
    assert tests["ppu-cuda12-dali1.53.0"] == ["self-hosted", "ppu"]
    assert tests["cuda13-dali2.4.0"] == ["self-hosted", "b300"]
    assert github_value(tests["cuda12-dali2.4.0"][2]) == NASTY
    assert [jobs[f"test-{one}"]["needs"] for one in platforms] == [f"build-{p}" for p in platforms]
    assert jobs["publish"]["needs"] == [f"test-{one}" for one in platforms]
    in_containers = {name: job for name, job in jobs.items() if "container" in job}
    assert list(in_containers) == ["build-dali"]
    assert all("chown" in job["steps"][-1]["run"] for job in in_containers.values())
    assert jobs["build-dali"]["timeout-minutes"] > 360

    variables = {name: github_value(value) for name, value in workflow["env"].items()}
    lines = calls(jobs["publish"]["steps"][-1]["run"], variables)
    assert {NASTY, str(project), URL, "--require-report"} <= set(lines)


def test_gitlab(export, project, calls):
    pipeline = export("gitlab")
    for variant in declared_variants(load_project(project)):
        variables = pipeline[f"build {variant.target}"]["variables"]
        assert variant.python in variables["PYTHONS"].split()
        assert pipeline[f"test {variant.target}"]["needs"] == [f"build {variant.target}"]
    assert pipeline["test rocm6-dali2.4.0"]["tags"] == ["rocm"]
    assert pipeline["test cuda12-dali2.4.0"]["tags"] == ["gpu", NASTY.replace("$", "$$")]
    assert "build-dali ppu-cuda12-dali1.53.0" in pipeline
    assert "build-dali rocm6-dali2.4.0" not in pipeline

    assert not any(variable["expand"] for variable in pipeline["variables"].values())
    variables = {name: variable["value"] for name, variable in pipeline["variables"].items()}
    script = [*pipeline["default"]["before_script"], *pipeline["publish"]["script"]]
    assert {NASTY, str(project), URL} <= set(calls("\n".join(script), variables))


def test_only_leaves_platforms_out_and_the_lock_counts_if_there_is_one(project, calls):
    only = ("--only=cuda13-*-cp31[12]", "--install=x")
    pipeline = yaml.safe_load(daliforge("ci", "gitlab", *only, cwd=project).stdout)
    (job,) = (job for name, job in pipeline.items() if name.startswith("build "))
    script = "\n".join([*pipeline["default"]["before_script"], *pipeline[".build"]["script"]])
    variables = {"PROJECT_DIR": project.name, **job["variables"]}
    assert calls(script, variables)[-5:-2] == ["cuda13-dali2.4.0", "--python=3.11", "--python=3.12"]
    (project / "daliforge.lock").write_text("format = 1\n")
    assert calls(script, variables)[-3] == "--locked"


def test_arm_wheels_are_cross_built_and_tested_on_their_own_runners(export, project, calls):
    settings = project / "pyproject.toml"
    both = '[tool.daliforge]\nprocessors = ["x86_64", "aarch64"]\n'
    settings.write_text(settings.read_text().replace("[tool.daliforge]\n", both))
    jobs = export("github")["jobs"]
    arm = [name for name in jobs if name.endswith("aarch64")]
    assert arm == [
        f"{kind}-cuda{major}-aarch64" for major in (12, 13) for kind in ("build", "test")
    ]
    (build,), (test,) = (jobs[name]["strategy"]["matrix"]["include"] for name in arm[2:])
    assert (build["runner"], test["runner"]) == (
        ["ubuntu-latest"],
        ["self-hosted", "nvidia-aarch64"],
    )
    assert jobs["test-cuda13-aarch64"]["needs"] == "build-cuda13-aarch64"
    assert {"test-cuda13", "test-cuda13-aarch64"} < set(jobs["publish"]["needs"])

    flags = ("--install=x", "--processor=aarch64", "--runner=cuda13-aarch64=thor")
    done = daliforge("ci", "gitlab", *flags, cwd=project)
    assert "[rocm6-dali2.4.0] is left out for aarch64" in done.stderr
    pipeline = yaml.safe_load(done.stdout)
    assert "build cuda13-dali2.4.0" not in pipeline
    job = pipeline["test cuda13-dali2.4.0-aarch64"]
    assert (job["tags"], job["needs"]) == (["thor"], ["build cuda13-dali2.4.0-aarch64"])
    words = calls(pipeline[".test"]["script"][0], job["variables"])
    assert words[3:7] == ["--processor", "aarch64", "--only", "cuda13-dali2.4.0"]


@pytest.mark.parametrize(
    ("origin", "is_usable"),
    [
        ("daliforge @ git+https://git.invalid/daliforge.git@abc", True),
        ("daliforge @ git+file://localhost/home/me/daliforge@abc", False),
        ("daliforge @ file:///home/me/daliforge", False),
        ("daliforge>=0.1.0", False),
    ],
)
def test_jobs_install_the_toolkit_from_its_origin(origin, is_usable, project, monkeypatch):
    monkeypatch.setattr("daliforge.release.ci.pipeline.toolkit_requirement", lambda: origin)
    with contextlib.nullcontext() if is_usable else pytest.raises(UsageError, match="--install"):
        assert make_pipeline(load_project(project), None, None, ()).variables["TOOLKIT"] == origin


@pytest.mark.parametrize("job", [".build", ".test", ".build-dali", "publish"])
def test_the_scripts_use_flags_that_exist(job):
    script = yaml.safe_load((ROOT / "ci" / "gitlab.yml").read_text())[job]["script"]
    (words,) = (line.split() for line in script if line.startswith("daliforge "))
    command = get_command(application(import_module(f"daliforge.cli.{words[1].replace('-', '_')}")))
    flags = {word for word in words if word.startswith("--")}
    assert flags and flags <= {flag for option in command.params for flag in option.opts}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--runner=nvida=gpu", "Did you mean 'nvidia'"),
        ("--runner=nvidia", "lacks a label"),
        ("--repository-url=https://me:secret@index.invalid/", "has credentials"),
        ("--repository-url=https://me:se/cret@index.invalid/", "has credentials"),
        ("--repository-url=index.invalid/ops", "must start with https://"),
        ("--install=daliforge @ git+https://token@git.invalid/daliforge.git", "has credentials"),
        ("--out=.", "is a folder"),
        ("--out=pyproject.toml/ci.yml", "pyproject.toml is not a folder"),
    ],
)
def test_bad_options(project, option, message, monkeypatch):
    monkeypatch.chdir(project)
    error = CliRunner().invoke(application(ci), ["github", option]).exception
    assert isinstance(error, UsageError) and message in str(error)


@pytest.mark.parametrize(
    "toolkit", ["git+https://git.invalid:8443/daliforge.git@v1", "git+ssh://git@git.invalid/d.git"]
)
def test_outside_a_project_the_jobs_run_where_it_was_written(toolkit, tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "ops").mkdir()
    done = daliforge("ci", "github", "--install", toolkit, "--out=ci.yml", cwd=tmp_path / "ops")
    assert "targets of daliforge-ops" in done.stderr
    variables = yaml.safe_load((tmp_path / "ops/ci.yml").read_text())["env"]
    assert (variables["PROJECT_DIR"], variables["TOOLKIT"]) == ("ops", toolkit)
