"""One project holds an operator for each of the kit's features, and the example's masked crop."""

import shutil
from pathlib import Path

import pytest
from support import ROOT, daliforge

EXAMPLE = ROOT / "examples" / "masked-crop"


@pytest.fixture(scope="session")
def kit_project(tmp_path_factory):
    project = tmp_path_factory.mktemp("kit") / "project"
    shutil.copytree(Path(__file__).parent / "every_feature", project)
    shutil.copy(EXAMPLE / "cpp" / "masked_crop.cu", project / "cpp")
    tests = (EXAMPLE / "masked_ops" / "tests" / "test_masked_crop.py").read_text()
    (project / "kit_ops/tests/test_masked_crop.py").write_text(
        tests.replace("masked_ops", "kit_ops")
    )
    return project


@pytest.fixture(scope="session")
def kit_env(kit_project, make_env):
    """An environment with that project built for a platform. Tests must not change it."""
    made = {}

    def get(platform):
        if platform not in made:
            out = kit_project.parent / platform
            daliforge("build", "--only", platform, "--out", out, cwd=kit_project)
            made[platform] = make_env(*out.glob("*.whl"), "numpy", "pytest")
        return made[platform]

    return get
