"""What a project's pipeline does, whichever service runs it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from daliforge.errors import UsageError
from daliforge.project.choose import buildable, matching, processors_of
from daliforge.project.config import Project
from daliforge.project.variants import Variant, declared_variants
from daliforge.runtime.contract.gpu_apis import CUDA
from daliforge.support.origin import toolkit_requirement
from daliforge.support.toml import suggestion

IMAGE = "python:3.12-bookworm"
"""For builds without a vendor's SDK. CUDA 11's nvcc comes from the mirror of its apt."""
DALI_PACKAGES = "autoconf automake libtool nasm pkg-config"
"""What `build-dali` needs of that image."""
DALI_HOURS = 12
BUILDERS = "x86_64"
"""The processor of the runners that build. Wheels for any other are cross-built."""
# A name or token before the host, or a password with a slash in it. A port does not count.
CREDENTIALS = r"https?://(?:[^/]*@|[^/:\[]*:(?!\d+/)\S*@)"


@dataclass(frozen=True)
class Job:
    name: str
    variables: Mapping[str, str]
    labels: tuple[str, ...]
    """The runner's labels. Without any, the service's hosted runner is used."""
    platform: str = ""
    image: str | None = None
    needs_debian: bool = False
    """Whether `image` is needed even on a runner that has Python."""


@dataclass(frozen=True)
class Pipeline:
    """Each build or test job covers all the Pythons of one target, so that kernels compile once."""

    name: str
    variables: Mapping[str, str]
    builds: tuple[Job, ...]
    tests: tuple[Job, ...]
    dali_builds: tuple[Job, ...]
    publisher: Job


def make_pipeline(
    project: Project,
    toolkit: str | None,
    repository_url: str | None,
    runners: Sequence[str],
    only: Sequence[str] = (),
    processors: Sequence[str] = (),
    say: Callable[[str], None] = lambda _: None,
) -> Pipeline:
    """`runners` are `ROLE=LABEL[,LABEL]`. A role is `cpu`, a vendor or a platform."""
    cpus = processors_of(processors, project.settings.processors or [BUILDERS])
    declared = [one for cpu in cpus for one in matching(declared_variants(project, cpu), only)]
    variants = buildable(declared, BUILDERS, only, say)
    labels = _labels(variants, runners)
    variables = {
        # The lock's folder is used because, outside any project, the root is the toolkit's own
        # copy.
        "PROJECT_DIR": _folder_in_repository(project.lock_path.parent),
        **({"REPOSITORY_URL": _checked_repository(repository_url)} if repository_url else {}),
        "TOOLKIT": _checked_toolkit(toolkit),
    }
    builds, tests, dali_builds = [], [], []
    for one in {(variant.target, variant.processor): variant for variant in variants}.values():
        pythons = " ".join(
            dict.fromkeys(its.python for its in variants if its.target == one.target)
        )
        builder, tester = _runner(_build_roles(one), labels), _runner(_test_roles(one), labels)
        image = IMAGE if "cpu" in _build_roles(one) else None
        from_debian = bool(image) and one.api == CUDA.name and one.major < 12
        title, platform = _qualified(one.target, one), _qualified(one.platform, one)
        values = {"TARGET": one.target, "PROCESSOR": one.processor}
        builds.append(
            Job(title, {**values, "PYTHONS": pythons}, builder, platform, image, from_debian)
        )
        tests.append(Job(title, values, tester, platform))
        if one.has_pipeline and one.processor == BUILDERS:
            values = {"VENDOR": one.vendor.name, "DALI": one.dali.version, "CUDA": str(one.major)}
            values |= {"PYTHONS": pythons, "PACKAGES": DALI_PACKAGES if image else ""}
            dali_builds.append(Job(title, values, builder, platform, image, bool(image)))
    publisher = Job("publish", {}, labels.get("cpu", ()), image=IMAGE)
    name = project.metadata.name
    return Pipeline(name, variables, tuple(builds), tuple(tests), tuple(dali_builds), publisher)


def _checked_toolkit(given: str | None) -> str:
    """Jobs hold the upload password, so they never look for our name on a public index."""
    toolkit = given or toolkit_requirement()
    if not given and (" @ " not in toolkit or re.search(r" @ (\w+\+)?file:", toolkit)):
        raise UsageError(
            "This daliforge was not installed from a URL, so the jobs cannot get it from there.",
            "Say what they should install, as in --install 'daliforge @ git+https://HOST/"
            "daliforge.git@TAG'. Give a bare name only if the runners' pip uses your own index.",
        )
    if re.search(CREDENTIALS, toolkit):
        raise UsageError(
            "--install has credentials, which would be committed with the pipeline.",
            "Give them to the runners, in ~/.netrc or in git's credential helper.",
        )
    return toolkit


def _checked_repository(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise UsageError("--repository-url must start with https:// or http://.")
    if re.search(CREDENTIALS, url):
        raise UsageError(
            "--repository-url has credentials, which would be committed with the pipeline.",
            "Keep them in the secrets TWINE_USERNAME and TWINE_PASSWORD.",
        )
    return url


def _qualified(name: str, variant: Variant) -> str:
    return name if variant.processor == BUILDERS else f"{name}-{variant.processor}"


def _test_roles(variant: Variant) -> tuple[str, ...]:
    """The roles of a variant's test job, most specific first. The last is the default label."""
    return (_qualified(variant.platform, variant), _qualified(variant.vendor.name, variant))


def _build_roles(variant: Variant) -> tuple[str, ...]:
    has_sdk = variant.vendor.data.toolchain.root is not None
    return tuple(f"{role}-sdk" for role in _test_roles(variant)) if has_sdk else ("cpu",)


def _runner(roles: Sequence[str], labels: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    default = () if roles[-1] == "cpu" else (roles[-1],)
    return next((labels[role] for role in roles if role in labels), default)


def _labels(variants: Sequence[Variant], runners: Sequence[str]) -> dict[str, tuple[str, ...]]:
    roles = {"cpu", *(role for one in variants for role in _test_roles(one) + _build_roles(one))}
    labels = {}
    for runner in runners:
        role, _, text = runner.partition("=")
        if role not in roles:
            raise UsageError(f"--runner: no job has the role {role!r}.", suggestion(role, roles))
        labels[role] = tuple(label.strip() for label in text.split(","))
        if not all(labels[role]):
            raise UsageError(f"--runner {runner} lacks a label.", f"Write it as {role}=gpu,h100.")
    return labels


def _folder_in_repository(root: Path) -> str:
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    return root.relative_to(top).as_posix()
