"""docs/tutorial.md is run as it is written, in one shell.

A `sh` block is run. A `text` block is how the output of the block before it ends. Any other block
is a file, whose path is in a comment on its first line.
"""

import os
import re
import shlex
import sys
from pathlib import Path

from markdown_it import MarkdownIt
from support import ROOT, run

END_OF_OUTPUT = "<end of output>\n"


def shell_commands(block):
    if block.info == "sh":
        # With an extra index in this machine's settings, pip could take a stranger's demo-ops.
        return re.sub(r"(?m)^(?=pip .*--index-url)", "PIP_EXTRA_INDEX_URL=' ' ", block.content)
    if block.info == "text":
        return f"printf %s {shlex.quote(END_OF_OUTPUT)}\n"
    _, path = block.content.splitlines()[0].split()
    return f"printf %s {shlex.quote(block.content)} > {shlex.quote(path)}\n"


def test_the_tutorial_works_from_an_empty_folder(dali_wheel, tmp_path):
    page = MarkdownIt().parse((ROOT / "docs/tutorial.md").read_text())
    blocks = [token for token in page if token.type == "fence"]
    links = [dali_wheel("cuda13", "2.4.0").parent.as_uri(), os.environ.get("PIP_FIND_LINKS", "")]
    settings = {
        "CLONE": ROOT,
        # Only `python3` may come from the environment that runs the tests.
        "PATH": f"{tmp_path / 'bin'}:{os.defpath}",
        "CUDA_VISIBLE_DEVICES": "",
        "PIP_FIND_LINKS": " ".join(links),  # This only saves time.
    }
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(Path(sys.executable).resolve())
    (folder := tmp_path / "empty").mkdir()
    done = run("bash", "-exc", "".join(map(shell_commands, blocks)), cwd=folder, env=settings)

    expected = [block.content for block in blocks if block.info == "text"]
    *outputs, _ = done.stdout.split(END_OF_OUTPUT)
    assert expected
    assert [out[-len(text) :] for out, text in zip(outputs, expected, strict=True)] == expected
    assert "test_threshold.py .s." in done.stdout
    assert len(list(folder.glob("demo-ops/index/simple/*/*.whl"))) == 2
