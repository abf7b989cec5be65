"""Time what a shim costs: importing, the first load, `select` and `doctor`.

Importing is set against importing DALI, and loading against handing the plugin to DALI unchecked.
The commands are set against a process that only starts the driver. Each figure is the median over
fresh processes, taken in turns, with byte code cached as after `pip install`.

Usage, with the Python that has a variant and its DALI: python benchmarks/shim.py [PACKAGE]
"""

import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS = 11
STEPS = """
import time
marks = [time.perf_counter()]
import nvidia.dali
marks.append(time.perf_counter())
{first}
marks.append(time.perf_counter())
{second}
marks.append(time.perf_counter())
print(*(after - before for before, after in zip(marks, marks[1:])))
"""
START_DRIVER = """
import contextlib, ctypes, os
with contextlib.suppress(OSError):
    ctypes.CDLL("libcuda.so.1").cuInit(0)
os._exit(0)
"""
CONTEXTS = """
import ctypes, {package}
try:
    cuda = ctypes.CDLL("libcuda.so.1")
except OSError:
    raise SystemExit(print("no driver here"))
count, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
started = cuda.cuDeviceGetCount(ctypes.byref(count)) == 0
{package}.load()
cuda.cuInit(0), cuda.cuDeviceGetCount(ctypes.byref(count))
contexts = 0
for device in range(count.value):
    cuda.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
    contexts += active.value
print(f"driver started by the import: {{started}}; contexts after load(): {{contexts}}")
"""


def python(*arguments: str) -> str:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return done.stdout


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    python(*arguments)
    return time.perf_counter() - start


def one_round(package: str, plugin: str) -> dict[str, float]:
    ours = STEPS.format(first=f"import {package}", second=f"{package}.load()")
    bare = STEPS.format(first="", second=f"nvidia.dali.plugin_manager.load_library({plugin!r})")
    dali, imported, loaded = map(float, python("-c", ours).split())
    return {
        "import DALI": dali,
        "import the shim": imported,
        "load()": loaded,
        "DALI's load_library": float(python("-c", bare).split()[-1]),
        "start the driver": seconds("-I", "-S", "-c", START_DRIVER),
        "select": seconds("-m", package, "select"),
        "doctor": seconds("-m", package, "doctor"),
    }


def main(package: str = "daliforge_ops") -> None:
    plugin = importlib.import_module(package).plugin_path()
    with tempfile.TemporaryDirectory() as cache:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = cache
        rounds = [one_round(package, plugin) for _ in range(ROUNDS + 1)][1:]
        print(python("-c", CONTEXTS.format(package=package)).strip())
    ms = {name: 1000 * statistics.median(one[name] for one in rounds) for name in rounds[0]}
    for name, value in ms.items():
        print(f"{name:<22}{value:8.1f} ms")
    checks = ms["load()"] - ms["DALI's load_library"]
    print(f"importing adds {ms['import the shim'] / ms['import DALI']:.1%} to importing DALI")
    print(f"the checks before loading take {checks:.1f} ms")
    for command in ("select", "doctor"):
        print(
            f"{command} takes {ms[command] - ms['start the driver']:.0f} ms over the driver's start"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
