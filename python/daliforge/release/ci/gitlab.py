"""The pipeline as a file for GitLab CI."""

from typing import Any

from daliforge.release.ci import scripts
from daliforge.release.ci.pipeline import DALI_HOURS, Job, Pipeline
from daliforge.release.ci.yaml_text import to_yaml

# A DALI wheel is larger than an artifact may be by default, so it goes to the package registry.
STORE_DALI = (
    'for wheel in "$root"/dali-wheels/*.whl; do curl --fail --upload-file "$wheel" '
    '--header "JOB-TOKEN: $CI_JOB_TOKEN" '
    '"$CI_API_V4_URL/projects/$CI_PROJECT_ID/packages/generic/dali-$VENDOR/$DALI/"; done'
)


def render(pipeline: Pipeline) -> str:
    # With all history and tags, from which a project may take its version.
    variables = {**pipeline.variables, "GIT_DEPTH": "0"}
    document: dict[str, Any] = {
        "stages": ("build", "test", "publish"),
        "variables": {name: {"value": value, "expand": False} for name, value in variables.items()},
        "default": {"before_script": list(scripts.SET_UP)},
        **_templates(),
    }
    for job in pipeline.builds:
        document[f"build {job.name}"] = _job(".build", job)
    for job in pipeline.tests:
        document[f"test {job.name}"] = {**_job(".test", job), "needs": (f"build {job.name}",)}
    for job in pipeline.dali_builds:
        document[f"build-dali {job.name}"] = _job(".build-dali", job)
    document["publish"] = {
        # Without `needs`, it waits for every test, and gets all wheels and reports.
        "stage": "publish",
        "rules": [{"if": "$CI_COMMIT_TAG"}],
        "variables": {"TAG": "$CI_COMMIT_TAG"},
        "script": list(scripts.PUBLISH),
        **_placement(pipeline.publisher),
    }
    return to_yaml(document, "daliforge ci gitlab")


def _templates() -> dict[str, Any]:
    reports = {"junit": "reports/*.xml"}
    return {
        ".build": {
            "stage": "build",
            "cache": [
                {"key": "downloads-$TARGET", "paths": scripts.DOWNLOADS},
                {"key": "ccache-$TARGET", "paths": (scripts.COMPILER_CACHE,)},
            ],
            "script": list(scripts.BUILD),
            "artifacts": {"paths": ("wheelhouse",)},
        },
        ".test": {
            "stage": "test",
            "variables": {"NVIDIA_DRIVER_CAPABILITIES": "compute,utility,video"},
            "script": list(scripts.TEST),
            "artifacts": {"when": "always", "paths": ("reports",), "reports": reports},
        },
        ".build-dali": {
            # In the last stage, `publish` neither waits for it nor takes its artifacts.
            "stage": "publish",
            "needs": (),
            "when": "manual",
            "timeout": f"{DALI_HOURS}h",
            "script": [*scripts.BUILD_DALI, STORE_DALI],
        },
    }


def _job(template: str, job: Job) -> dict[str, Any]:
    return {"extends": template, **_placement(job), "variables": dict(job.variables)}


def _placement(job: Job) -> dict[str, Any]:
    # GitLab expands variables in tags; `$$` stands for a dollar sign.
    tags = tuple(label.replace("$", "$$") for label in job.labels)
    return {**({"image": job.image} if job.image else {}), **({"tags": tags} if tags else {})}
