"""The tables of docs/settings.md, from the models. A test keeps the page equal to them."""

import json

from daliforge.project.pins import Pin
from daliforge.project.settings import PlatformSettings, Settings
from daliforge.support.toml import Table

SECTIONS: dict[str, type[Table]] = {
    "[tool.daliforge]": Settings,
    "[tool.daliforge.platforms]": PlatformSettings,
    "[[tool.daliforge.pins]]": Pin,
}


def reference() -> str:
    return "\n".join(_section(title, model) for title, model in SECTIONS.items())


def _section(title: str, model: type[Table]) -> str:
    lines = [f"## `{title}`", "", "| key | default | meaning |", "|---|---|---|"]
    for field in model.model_fields.values():
        default = "required" if field.is_required() else ""
        if not default and field.default:
            default = f"`{json.dumps(field.default)}`"
        lines.append(f"| `{field.alias}` | {default} | {field.description} |")
    return "\n".join(lines) + "\n"
