"""A pytest plugin that puts the module at $SANITIZED_MODULE in place of the installed one."""

import importlib.util
import os
import sys

from daliforge_ops import _runtime

sys.setdlopenflags(os.RTLD_LAZY)
module = importlib.util.module_from_spec(
    importlib.util.spec_from_file_location("_native", os.environ["SANITIZED_MODULE"])
)
module.__spec__.loader.exec_module(module)
_runtime.native = lambda: module
assert importlib.import_module("daliforge_ops._runtime.kit.declared").native() is module
