"""In an editable install, the wrappers follow an edit to the declaration."""

import re
import sys
from pathlib import Path

import pytest
from support import Env, run

EDITED = 'Argument<int> limit{"limit", 200, "New."};\n  Output<'


@pytest.mark.slow
def test_a_new_argument_needs_no_python(small_project, tmp_path):
    (small_project / "demo_ops" / "__init__.py").write_text("")
    (small_project / "demo_ops" / "fn.py").unlink()
    call = f"import daliforge.backend as b; b.build_editable({str(tmp_path)!r})"
    run(sys.executable, "-c", call, cwd=small_project, env={"CUDA_VISIBLE_DEVICES": ""})
    env = Env.create(tmp_path / "env")
    env.install("--no-deps", *tmp_path.glob("*.whl"), "numpy")
    source = small_project / "cpp" / "brighten.cu"
    source.write_text(source.read_text().replace("Output<", EDITED).replace("0, 255)", "0, limit)"))
    script = """
import demo_ops.fn
print(demo_ops.brighten(b"ab", 255), demo_ops.brighten(b"a", 255, limit=9))
print("limit: New." in demo_ops.fn.brighten.__doc__)
"""
    assert env.run("-c", script).stdout == "[200 200] [9]\nTrue\n"
    source.write_text(source.read_text().replace("Argument<int> limit", "Argument<char> limit"))
    said = env.run("-c", "import demo_ops", status=1).stderr
    assert re.search(rf"{source}:10: error: .*an argument is a bool", said)
    assert "FAILED" in Path(said.rpartition("Log: ")[2].strip()).read_text()
