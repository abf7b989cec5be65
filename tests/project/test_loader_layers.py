"""The loaders' stages import one way, and none imports what is built on them."""

import ast
from importlib.util import resolve_name

from support import ROOT

STAGES = ["errors", "datasets", "order", "recipe", "pipeline", "record", "replay", "batches"]
ABOVE = ["launch", "bench", "data", "timm", "convnets"]


def imports_of(path):
    package = ".".join(path.relative_to(ROOT / "python").parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}." for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (f"{alias.name}." for alias in node.names)


def test_no_stage_imports_a_later_one_or_the_launcher():
    loading = ROOT / "python" / "daliforge_ops" / "loading"
    assert {path.stem for path in loading.glob("[!_]*")} == set(STAGES)
    for place, stage in enumerate(STAGES):
        later = [f"loading.{name}" for name in STAGES[place + 1 :]]
        banned = tuple(f"daliforge_ops.{name}." for name in (*later, *ABOVE))
        files = [*loading.glob(f"{stage}/*.py"), *loading.glob(f"{stage}.py")]
        assert [
            name for path in files for name in imports_of(path) if name.startswith(banned)
        ] == []
