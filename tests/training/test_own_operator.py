"""The DataLoader defers an operator of another project, which has its own copy of the kit."""

import json
import zipfile
from pathlib import Path

SCRIPT = Path(__file__).with_name("scripts") / "own_operator.py"


def test_the_templates_operator_is_deferred_inside_a_compose(
    torch_env, demo_wheelhouse, data, tmp_path
):
    for wheel in demo_wheelhouse.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(tmp_path)
    printed = torch_env.run(SCRIPT, data / "train", env={"PYTHONPATH": tmp_path}).stdout
    assert json.loads(printed) == {"mode": "deferred", "images": 17, "deferred": 17, "reasons": {}}
