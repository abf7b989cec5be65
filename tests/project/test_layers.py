"""Imports run one way, and the runtime needs nothing that a shim lacks."""

import ast
import sys

from support import ROOT

PACKAGE = ROOT / "python" / "daliforge"
LAYERS = [["runtime", "errors"], ["support"], ["project"], ["patching"]]
LAYERS += [
    ["source", "toolchain", "wheel"],
    ["builder"],
    ["release", "scaffold"],
    ["cli", "backend"],
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def absolute_imports(layer):
    """The layer is a folder or one module."""
    paths = [*PACKAGE.glob(f"{layer}/**/*.py"), *PACKAGE.glob(f"{layer}.py")]
    assert paths
    for path in paths:
        if "templates" not in path.parts:
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    yield from ((path, alias.name.split(".")) for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    yield from ((path, [*node.module.split("."), one.name]) for one in node.names)


def test_no_layer_imports_a_higher_one():
    upward = [
        (path, name)
        for layer, rank in RANK.items()
        for path, name in absolute_imports(layer)
        if name[0] == "daliforge" and name[1:] not in ([], ["__version__"]) and RANK[name[1]] > rank
    ]
    assert upward == []


def test_the_runtime_uses_only_the_standard_library():
    used = {name[0] for _, name in absolute_imports("runtime")}
    assert "json" in used
    served = {"PIL", "ml_dtypes", "numpy", "nvidia", "pytest", "torch"}
    assert used - sys.stdlib_module_names <= served
