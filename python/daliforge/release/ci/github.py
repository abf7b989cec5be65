"""The pipeline as a GitHub Actions workflow."""

from collections.abc import Sequence
from typing import Any

from daliforge.release.ci import scripts
from daliforge.release.ci.pipeline import DALI_HOURS, Job, Pipeline
from daliforge.release.ci.yaml_text import to_yaml

Step = dict[str, Any]
# With all history and tags, from which a project may take its version.
CHECKOUT = {"uses": "actions/checkout@v5", "with": {"persist-credentials": False, "fetch-depth": 0}}
# On a self-hosted runner, a later job outside a container could not delete root's files.
GIVE_BACK = {
    "name": "Give the files back to the runner",
    "if": "${{ always() && matrix.image }}",
    "run": "chown -R --reference=. .",
}


def render(pipeline: Pipeline) -> str:
    variables = {name: _text(value) for name, value in pipeline.variables.items()}
    variables.setdefault("REPOSITORY_URL", "${{ vars.REPOSITORY_URL }}")
    jobs: dict[str, Any] = {}
    # `needs` waits for a whole matrix, so each platform has its own.
    for platform in dict.fromkeys(job.platform for job in pipeline.builds):
        builds, tests = (
            [job for job in kind if job.platform == platform]
            for kind in (pipeline.builds, pipeline.tests)
        )
        jobs[f"build-{platform}"] = _build(builds)
        jobs[f"test-{platform}"] = {"needs": f"build-{platform}", **_test(tests)}
    jobs["publish"] = _publish(pipeline, tuple(name for name in jobs if name.startswith("test-")))
    if pipeline.dali_builds:
        jobs["build-dali"] = _build_dali(pipeline)
    from_source = {"description": "Also build DALI from source", "type": "boolean"}
    document = {
        "name": pipeline.name,
        # Not pull_request: a fork's code must not reach the self-hosted runners.
        "on": {"push": {}, "workflow_dispatch": {"inputs": {"build-dali": from_source}}},
        "permissions": {"contents": "read"},
        "env": variables,
        "jobs": jobs,
    }
    return to_yaml(document, "daliforge ci github")


def _build(jobs: Sequence[Job]) -> dict[str, Any]:
    pins = "${{ hashFiles('**/pyproject.toml', '**/daliforge.lock') }}"
    downloads = {
        "path": "\n".join(scripts.DOWNLOADS),
        "key": "downloads-${{ matrix.name }}-" + pins,
    }
    objects = {
        "path": scripts.COMPILER_CACHE,
        "key": "ccache-${{ matrix.name }}-${{ github.sha }}",
        "restore-keys": "ccache-${{ matrix.name }}-",
    }
    steps = [
        CHECKOUT,
        *({"uses": "actions/cache@v5", "with": cache} for cache in (downloads, objects)),
        _run("Build", scripts.BUILD),
        _upload("wheels", "wheelhouse"),
    ]
    return _matrix("build", jobs, steps)


def _test(jobs: Sequence[Job]) -> dict[str, Any]:
    steps = [
        CHECKOUT,
        _download({"name": "wheels-${{ matrix.name }}"}, "wheelhouse"),
        _run("Test on the device", scripts.TEST),
        {"if": "${{ !cancelled() }}", **_upload("reports", "reports")},
    ]
    return _matrix("test", jobs, steps)


def _publish(pipeline: Pipeline, needs: tuple[str, ...]) -> dict[str, Any]:
    secrets = {name: f"${{{{ secrets.{name} }}}}" for name in ("TWINE_USERNAME", "TWINE_PASSWORD")}
    return {
        "needs": needs,
        "if": "github.ref_type == 'tag'",
        # Labels stand in a matrix, where actionlint needs no list of the self-hosted ones.
        "strategy": {"matrix": {"runner": [_runner(pipeline.publisher)]}},
        "name": "publish",
        "runs-on": "${{ matrix.runner }}",
        "steps": [
            CHECKOUT,
            _download({"pattern": "wheels-*", "merge-multiple": True}, "wheelhouse"),
            _download({"pattern": "reports-*", "merge-multiple": True}, "reports"),
            {
                **_run("Publish what passed", scripts.PUBLISH),
                "env": {"TAG": "${{ github.ref_name }}", **secrets},
            },
        ],
    }


def _build_dali(pipeline: Pipeline) -> dict[str, Any]:
    steps = [CHECKOUT, _run("Build DALI", scripts.BUILD_DALI), _upload("dali", "dali-wheels")]
    conditions = {"if": "inputs.build-dali", "timeout-minutes": DALI_HOURS * 60}
    return {**conditions, **_matrix("build-dali", pipeline.dali_builds, steps)}


def _matrix(title: str, jobs: Sequence[Job], steps: list[Step]) -> dict[str, Any]:
    has_image = any(job.needs_debian for job in jobs)
    return {
        "name": f"{title} ${{{{ matrix.name }}}}",
        "strategy": _strategy(jobs),
        "runs-on": "${{ matrix.runner }}",
        **({"container": "${{ matrix.image }}"} if has_image else {}),
        "env": {name: f"${{{{ matrix.{name.lower()} }}}}" for name in jobs[0].variables},
        "steps": [*steps, GIVE_BACK] if has_image else steps,
    }


def _strategy(jobs: Sequence[Job]) -> dict[str, Any]:
    rows = [
        {
            "name": job.name,
            **{name.lower(): value for name, value in job.variables.items()},
            "runner": _runner(job),
            **({"image": job.image} if job.needs_debian else {}),
        }
        for job in jobs
    ]
    return {"fail-fast": False, "matrix": {"include": rows}}


def _runner(job: Job) -> tuple[str, ...]:
    return ("self-hosted", *map(_text, job.labels)) if job.labels else ("ubuntu-latest",)


def _run(name: str, script: Sequence[str]) -> Step:
    return {"name": name, "shell": "bash", "run": "\n".join([*scripts.SET_UP, *script, ""])}


def _upload(kind: str, folder: str) -> Step:
    options = {"name": kind + "-${{ matrix.name }}", "path": folder, "if-no-files-found": "error"}
    return {"uses": "actions/upload-artifact@v6", "with": {**options, "overwrite": True}}


def _download(which: dict[str, Any], folder: str) -> Step:
    return {"uses": "actions/download-artifact@v7", "with": {**which, "path": folder}}


def _text(value: str) -> str:
    """`value`, in which GitHub finds no expression but one that gives the same text."""
    return "${{ '" + value.replace("'", "''") + "' }}" if "${{" in value else value
