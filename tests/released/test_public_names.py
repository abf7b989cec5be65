"""Programs and scripts that were written against a released version keep working."""

import json
import re
from pathlib import Path

import pytest
import typer
from support import ROOT

from daliforge.cli.main import _application
from daliforge.project.pins import Pin
from daliforge.project.settings import PlatformSettings, Settings

HERE = Path(__file__).parent
LINES = [line for path in HERE.glob("*/commands.txt") for line in path.read_text().splitlines()]


def released(kind):
    names = {line.partition(" ")[2] for line in LINES if line.startswith(f"{kind} ")}
    assert names
    return names


def flags_of(command, path):
    for parameter in command.params:
        for flag in parameter.opts if parameter.param_type_name == "option" else ["ARGUMENT"]:
            yield " ".join([*path, flag])
    for name, child in getattr(command, "commands", {}).items():
        yield from flags_of(child, [*path, name])


def test_the_toolkits_commands_and_flags():
    assert released("daliforge") <= set(flags_of(typer.main.get_command(_application([])), []))


@pytest.mark.parametrize("usage", sorted(released("shim")))
def test_the_shims_commands_and_flags(usage, ops_env):
    command, *flags = usage.split()
    shown = ops_env("cuda13-dali2.4.0").run("-m", "daliforge_ops", command, "--help").stdout
    assert set(flags) <= set(re.findall(r"--[a-z-]+", shown))


def test_the_settings():
    sections = {
        "[tool.daliforge]": Settings,
        "[tool.daliforge.platforms]": PlatformSettings,
        "[[tool.daliforge.pins]]": Pin,
    }
    fields = ((title, one) for title, m in sections.items() for one in m.model_fields.values())
    assert released("setting") <= {f"{title} {field.alias}" for title, field in fields}


def test_the_variables_cmake_functions_markers_and_fixtures():
    """What each does is tested in its own area. Here, none may vanish from the source."""
    files = (path for top in ("python", "cpp") for path in (ROOT / top).rglob("*"))
    source = "".join(path.read_text() for path in files if path.suffix in (".py", ".cmake", ".h"))
    forms = {"variable": "{}", "cmake": "function({}", "marker": '"{}: ', "fixture": "def {}("}
    wanted = [form.format(name) for kind, form in forms.items() for name in released(kind)]
    assert [text for text in wanted if text not in source] == []


@pytest.fixture(scope="module")
def surface(torch_env):
    return json.loads(torch_env.run(HERE / "surface.py").stdout)


@pytest.mark.parametrize("release", sorted(p.parent.name for p in HERE.glob("*/operators.json")))
def test_the_operators_names_and_seeded_results(release, surface):
    then = json.loads((HERE / release / "operators.json").read_text())
    assert set(then["names"]) <= set(surface["names"])
    assert surface["results"] == then["results"]
