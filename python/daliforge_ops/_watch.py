"""Says so at exit if a script under the launcher never made a DALI loader.

The outermost Python process watches. Whichever process below it makes a loader leaves a file.
The launcher's `sitecustomize.py` runs this module by its path, so it imports nothing of ours.
"""

import atexit
import contextlib
import os
import sys
from pathlib import Path

LAUNCHER = "DALIFORGE_LAUNCHER_PID"
_EVIDENCE = "DALIFORGE_LOADER_EVIDENCE"


def start() -> None:
    if LAUNCHER in os.environ and _EVIDENCE not in os.environ:
        import tempfile

        evidence = Path(tempfile.gettempdir(), f"daliforge-loader-{os.urandom(12).hex()}")
        os.environ[_EVIDENCE] = str(evidence)
        atexit.register(_report, evidence, os.getpid(), os.environ[LAUNCHER] == str(os.getpid()))


def record_use() -> None:
    if evidence := os.environ.get(_EVIDENCE):
        with contextlib.suppress(OSError):  # On another node, the folder may not exist.
            Path(evidence).touch()


def _report(evidence: Path, watcher: int, is_the_script: bool) -> None:
    if os.getpid() != watcher:
        return
    if evidence.exists():
        evidence.unlink()
        return
    # A shell wrapper may run other Python programs besides the training script.
    may_train = is_the_script or ("torch" in sys.modules and sys.argv[0] != "-c")
    failed = hasattr(sys, "last_value")
    if may_train and not failed and not {"-h", "--help"} & set(sys.argv):
        print(
            f"warning: DALI did not run: {sys.argv[0]} never made a loader that the launcher "
            "replaces. It replaces timm.data.create_loader and DeepLearningExamples' loaders. In "
            "any other script, use daliforge_ops.data.DataLoader in place of PyTorch's.",
            file=sys.stderr,
        )
