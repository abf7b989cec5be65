"""The plan as a GitLab CI pipeline."""

from typing import Any

from daliforge.release.ci import plan as common
from daliforge.release.ci.plan import Job, Plan


def render(plan: Plan) -> str:
    document: dict[str, Any] = {
        "stages": ("build", "test", "publish"),
        "variables": {
            name: {"value": value, "expand": False} for name, value in plan.variables.items()
        },
        "default": {"before_script": list(common.SET_UP)},
        **_templates(),
    }
    for job in plan.builds:
        document[f"build {job.name}"] = _job(".build", job)
    for job in plan.tests:
        document[f"test {job.name}"] = {**_job(".test", job), "needs": (f"build {job.name}",)}
    for job in plan.dali_builds:
        document[f"build-dali {job.name}"] = _job(".build-dali", job)
    document["publish"] = {
        # Without `needs`, it waits for every test, and gets all wheels and reports.
        "stage": "publish",
        "rules": [{"if": "$CI_COMMIT_TAG"}],
        "script": list(common.PUBLISH),
        **_placement(plan.publisher),
    }
    return common.to_yaml(document, "daliforge ci gitlab")


def _templates() -> dict[str, Any]:
    reports = {"junit": "reports/*.xml"}
    return {
        ".build": {
            "stage": "build",
            "cache": [
                {"key": "dali-$TARGET", "paths": common.DOWNLOADS},
                {"key": "ccache-$VARIANT", "paths": (common.COMPILER_CACHE,)},
            ],
            "script": list(common.BUILD),
            "artifacts": {"paths": ("wheelhouse",)},
        },
        ".test": {
            "stage": "test",
            "variables": {"NVIDIA_DRIVER_CAPABILITIES": "compute,utility,video"},
            "script": list(common.TEST),
            "artifacts": {"when": "always", "paths": ("reports",), "reports": reports},
        },
        ".build-dali": {
            # In the last stage, `publish` neither waits for it nor takes its artifacts.
            "stage": "publish",
            "needs": (),
            "when": "manual",
            "timeout": "12h",
            "script": list(common.BUILD_DALI),
            "artifacts": {"paths": ("dali-wheels",)},
        },
    }


def _job(template: str, job: Job) -> dict[str, Any]:
    target = {"TARGET": job.target} if template == ".build" else {}
    return {"extends": template, **_placement(job), "variables": {**job.variables, **target}}


def _placement(job: Job) -> dict[str, Any]:
    # GitLab expands variables in tags; `$$` stands for a dollar sign.
    tags = tuple(label.replace("$", "$$") for label in job.labels)
    return {**({"image": job.image} if job.image else {}), **({"tags": tags} if tags else {})}
