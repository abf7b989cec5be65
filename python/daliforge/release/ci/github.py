"""The plan as a GitHub Actions workflow."""

from collections.abc import Sequence
from typing import Any

from daliforge.errors import UsageError
from daliforge.release.ci import plan as common
from daliforge.release.ci.plan import Job, Plan

MAX_MATRIX = 256
Step = dict[str, Any]
CHECKOUT = {"uses": "actions/checkout@v4", "with": {"persist-credentials": False}}


def render(plan: Plan) -> str:
    if len(plan.builds) > MAX_MATRIX:
        raise UsageError(
            f"The project has {len(plan.builds)} variants, and GitHub runs {MAX_MATRIX} at most.",
            "Declare fewer Pythons or DALI releases.",
        )
    variables = {name: _text(value) for name, value in plan.variables.items()}
    variables.setdefault("REPOSITORY_URL", "${{ vars.REPOSITORY_URL }}")
    jobs = {"build": _build(plan), "test": _test(plan), "publish": _publish(plan)}
    if plan.dali_builds:
        jobs["build-dali"] = _build_dali(plan)
    from_source = {"description": "Also build DALI from source", "type": "boolean"}
    document = {
        "name": plan.name,
        # Not pull_request: a fork's code must not reach the self-hosted runners.
        "on": {"push": {}, "workflow_dispatch": {"inputs": {"build-dali": from_source}}},
        "permissions": {"contents": "read"},
        "env": variables,
        "jobs": jobs,
    }
    return common.to_yaml(document, "daliforge ci github")


def _build(plan: Plan) -> dict[str, Any]:
    pins = "${{ hashFiles('**/pyproject.toml', '**/daliforge.lock') }}"
    downloads = {"path": "\n".join(common.DOWNLOADS), "key": "dali-${{ matrix.target }}-" + pins}
    objects = {
        "path": common.COMPILER_CACHE,
        "key": "ccache-${{ matrix.name }}-${{ github.sha }}",
        "restore-keys": "ccache-${{ matrix.name }}-\nccache-${{ matrix.target }}-",
    }
    steps = [
        CHECKOUT,
        *({"uses": "actions/cache@v4", "with": cache} for cache in (downloads, objects)),
        _run("Build", common.BUILD),
        _upload("wheels", "wheelhouse"),
    ]
    return _matrix("build", plan.builds, steps)


def _test(plan: Plan) -> dict[str, Any]:
    steps = [
        CHECKOUT,
        _download({"name": "wheels-${{ matrix.name }}"}, "wheelhouse"),
        _run("Test on the device", common.TEST),
        {"if": "${{ !cancelled() }}", **_upload("reports", "reports")},
    ]
    return {"needs": "build", **_matrix("test", plan.tests, steps)}


def _publish(plan: Plan) -> dict[str, Any]:
    secrets = {name: f"${{{{ secrets.{name} }}}}" for name in ("TWINE_USERNAME", "TWINE_PASSWORD")}
    return {
        "needs": "test",
        "if": "github.ref_type == 'tag'",
        # Labels stand in a matrix, where actionlint needs no list of the self-hosted ones.
        "strategy": {"matrix": {"runner": [_runner(plan.publisher)]}},
        "name": "publish",
        "runs-on": "${{ matrix.runner }}",
        "steps": [
            CHECKOUT,
            _download({"pattern": "wheels-*", "merge-multiple": True}, "wheelhouse"),
            _download({"pattern": "reports-*", "merge-multiple": True}, "reports"),
            {**_run("Publish what passed", common.PUBLISH), "env": secrets},
        ],
    }


def _build_dali(plan: Plan) -> dict[str, Any]:
    steps = [CHECKOUT, _run("Build DALI", common.BUILD_DALI), _upload("dali", "dali-wheels")]
    return {"if": "inputs.build-dali", **_matrix("build-dali", plan.dali_builds, steps)}


def _matrix(title: str, jobs: Sequence[Job], steps: list[Step]) -> dict[str, Any]:
    has_image = any(job.image for job in jobs)
    return {
        "name": f"{title} ${{{{ matrix.name }}}}",
        "strategy": _strategy(jobs),
        "runs-on": "${{ matrix.runner }}",
        **({"container": "${{ matrix.image }}"} if has_image else {}),
        "env": {name: f"${{{{ matrix.{name.lower()} }}}}" for name in jobs[0].variables},
        "steps": steps,
    }


def _strategy(jobs: Sequence[Job]) -> dict[str, Any]:
    rows = [
        {
            "name": job.name,
            **({"target": job.target} if job.target else {}),
            **{name.lower(): value for name, value in job.variables.items()},
            "runner": _runner(job),
            **({"image": job.image} if job.image else {}),
        }
        for job in jobs
    ]
    return {"fail-fast": False, "matrix": {"include": rows}}


def _runner(job: Job) -> tuple[str, ...]:
    return ("self-hosted", *map(_text, job.labels)) if job.labels else ("ubuntu-latest",)


def _run(name: str, script: Sequence[str]) -> Step:
    return {"name": name, "shell": "bash", "run": "\n".join([*common.SET_UP, *script, ""])}


def _upload(kind: str, folder: str) -> Step:
    options = {"name": kind + "-${{ matrix.name }}", "path": folder, "if-no-files-found": "error"}
    return {"uses": "actions/upload-artifact@v4", "with": {**options, "overwrite": True}}


def _download(which: dict[str, Any], folder: str) -> Step:
    return {"uses": "actions/download-artifact@v4", "with": {**which, "path": folder}}


def _text(value: str) -> str:
    """`value`, in which GitHub finds no expression but one that gives the same text."""
    return "${{ '" + value.replace("'", "''") + "' }}" if "${{" in value else value
