"""Faults made with real wheels: `doctor` and loading name them, and their command mends them."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from stand_in_hosts import driver_settings, nvidia_smi
from stand_in_vendor import OPERATOR, ppu_host, ppu_indexes, replace_file, site_packages
from support import PYTHON_TAG, run

from daliforge import __version__

CUDA13 = f"daliforge-ops-cuda13=={__version__}+dali.2.4.0"
CUDA12 = f"daliforge-ops-cuda12=={__version__}+dali.2.4.0"
CPU_ONLY = {"CUDA_VISIBLE_DEVICES": ""}
LOAD = """
import json, daliforge_ops
try:
    daliforge_ops.load()
except ImportError as error:
    ours = [line for line in open("/proc/self/maps") if "daliforge_ops_" in line]
    print(json.dumps([type(error).__name__, str(error), ours]))
"""


def doctor(env, host=CPU_ONLY, status=1):
    return json.loads(
        env.run("-m", "daliforge_ops", "doctor", "--json", env=host, status=status).stdout
    )


def diagnosed(env, kind, error, host=CPU_ONLY):
    """Loading must say what `doctor` says, before any of our native code is in the process."""
    report = doctor(env, host)
    assert report["faults"][0]["kind"] == kind
    name, message, mapped = json.loads(env.run("-c", LOAD, env=host).stdout)
    assert (name, mapped) == (error, [])
    assert report["faults"][0]["cause"][:50] in message
    assert report["command"] is None or message.endswith(report["command"])
    return report


def mend(env, report, host=CPU_ONLY):
    """Run the printed command, in a shell whose installers know where the wheels are."""
    settings = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "DALIFORGE_INDEX_URL": env.links[0],
        "UV_FIND_LINKS": ",".join(map(str, env.links)),
        "PIP_FIND_LINKS": " ".join(folder.as_uri() for folder in env.links),
    }
    run("sh", "-c", report["command"], env={**settings, **host}, cwd=env.root)
    env.run("-c", OPERATOR, env=CPU_ONLY)
    after = doctor(env, host, status=0)
    return after["variant"].removesuffix(f"-{PYTHON_TAG}"), after["dali"]["owners"]


def uninstall(env, *names):
    run(sys.executable, "-m", "uv", "pip", "uninstall", "--python", env.python, *names)


def test_the_shim_alone_imports_and_says_what_to_install(make_env, driver):
    env = make_env("daliforge-ops")
    assert "doctor" in env.run("-m", "daliforge_ops").stdout
    assert "invalid choice" in env.run("-m", "daliforge_ops", "docter", status=2).stderr
    no_gpu = driver_settings(driver, libcuda=100, nvml=9)
    assert diagnosed(env, "not-installed", "NotInstalledError", no_gpu)["command"]
    a100 = driver_settings(driver, "550.54.15", "12.4", gpus=(80,))
    report = diagnosed(env, "not-installed", "NotInstalledError", a100)
    env.install("numpy")
    assert mend(env, report, a100) == ("cuda12-dali2.4.0", ["nvidia-dali-cuda120==2.4.0"])


def test_two_dalis_that_share_files(make_env):
    env = make_env(CUDA12)
    env.install("nvidia-dali-cuda130==2.4.0")
    report = diagnosed(env, "two-dalis", "MismatchError")
    assert mend(env, report) == ("cuda12-dali2.4.0", ["nvidia-dali-cuda120==2.4.0"])


def test_a_dali_damaged_by_uninstalling_another_is_fixed_with_pip(make_pip_env):
    env = make_pip_env(CUDA13)
    env.install("--no-deps", "nvidia-dali-cuda120==2.4.0")
    uninstall(env, "nvidia-dali-cuda120")
    report = diagnosed(env, "gutted-dali", "MismatchError")
    assert " -m daliforge_ops install " in report["command"]
    mended = mend(env, report, {**CPU_ONLY, "PIP_COMPILE": "0"})
    assert mended == ("cuda13-dali2.4.0", ["nvidia-dali-cuda130==2.4.0"])


@pytest.mark.parametrize("by", ["doctor", "install"])
def test_a_dali_that_an_interrupted_install_left(by, make_env, wheelhouse):
    env = make_env(CUDA13)
    shutil.rmtree(next(site_packages(env).glob("nvidia_dali_*.dist-info")))
    next(site_packages(env).glob("nvidia/dali/.libs/libsndfile*")).unlink()
    report = diagnosed(env, "gutted-dali", "MismatchError")
    assert not any("from Python's path" in line for line in report["advice"])
    if by == "install":
        command = [env.python, "-m", "daliforge_ops", "install", "--index-url", wheelhouse]
        report["command"] = shlex.join(map(str, command))
    assert mend(env, report) == ("cuda13-dali2.4.0", ["nvidia-dali-cuda130==2.4.0"])


def test_a_dali_that_lacks_one_python_file(make_env):
    env = make_env(CUDA13)
    (site_packages(env) / "nvidia/dali/types.py").unlink()
    assert "lacks types.py" in diagnosed(env, "gutted-dali", "MismatchError")["faults"][0]["cause"]


@pytest.mark.parametrize(
    ("native", "dali", "kind", "target"),
    [
        (CUDA12, "nvidia-dali-cuda120==1.53.0", "dali-version", "cuda12-dali1.53.0"),
        (CUDA13, "nvidia-dali-cuda120==2.4.0", "cuda-major", "cuda12-dali2.4.0"),
    ],
)
def test_another_dali_release_is_kept_and_gets_its_own_plugin(native, dali, kind, target, make_env):
    env = make_env("daliforge-ops[test]", dali)
    env.install("--no-deps", native)
    assert mend(env, diagnosed(env, kind, "MismatchError")) == (target, [dali])


def test_a_build_with_overrides_is_mended_without_naming_its_local_version(make_env):
    env = make_env("daliforge-ops[test]", "nvidia-dali-cuda120==1.53.0")
    env.install("--no-deps", CUDA12)
    manifest = site_packages(env) / "daliforge_ops_cuda12/manifest.json"
    replace_file(manifest, b"+dali.2.4.0", b"+dali.2.4.0.override.1234abcd")
    report = doctor(env)
    assert f"daliforge-ops-cuda12=={__version__} " in report["command"]
    assert mend(env, report) == ("cuda12-dali1.53.0", ["nvidia-dali-cuda120==1.53.0"])


def test_another_build_of_the_same_dali_release(make_env):
    env = make_env(CUDA13)
    build_id = bytes.fromhex(doctor(env, status=0)["dali"]["build_id"])
    replace_file(site_packages(env) / "nvidia/dali/libdali.so", build_id, build_id[::-1])
    assert mend(env, diagnosed(env, "other-build", "MismatchError"))[0] == "cuda13-dali2.4.0"


def test_a_variant_without_dali_still_has_its_array_functions(make_env):
    env = make_env("daliforge-ops[test]")
    env.install("--no-deps", CUDA13)
    resize = (
        "import daliforge_ops as o, numpy as n; print(o.resize(n.ones((1,8,8,3),'u1'),(2,2)).sum())"
    )
    assert env.run("-c", resize, env=CPU_ONLY).stdout == "12\n"
    assert mend(env, diagnosed(env, "no-dali", "NotInstalledError"))[0] == "cuda13-dali2.4.0"


def test_a_variant_of_another_release_of_the_shim(make_env, wheelhouse):
    env = make_env(CUDA13)
    (old,) = site_packages(env).glob("daliforge_ops_cuda13-*.dist-info")
    replace_file(old / "METADATA", __version__.encode(), b"0.0.9")
    replace_file(old / "RECORD", f"-{__version__}".encode(), b"-0.0.9")
    old.rename(str(old).replace(f"{__version__}+", "0.0.9+"))
    manifest = site_packages(env) / "daliforge_ops_cuda13/manifest.json"
    replace_file(manifest, f'"{__version__}'.encode(), b'"0.0.9')
    assert mend(env, diagnosed(env, "shim-version", "MismatchError"))[0] == "cuda13-dali2.4.0"


def test_a_variant_that_lost_its_plugin(make_env):
    env = make_env(CUDA13)
    next(site_packages(env).glob("daliforge_ops_cuda13/lib*.so")).unlink()
    assert mend(env, diagnosed(env, "damaged", "MismatchError"))[0] == "cuda13-dali2.4.0"


def test_another_abi_is_an_exception_rather_than_a_dead_interpreter(make_env):
    env = make_env(CUDA13)
    manifest = site_packages(env) / "daliforge_ops_cuda13/manifest.json"
    replace_file(manifest, b'"cxx11_abi": 1', b'"cxx11_abi": 0')
    name, message, mapped = json.loads(env.run("-c", LOAD, env=CPU_ONLY).stdout)
    assert (name, mapped) == ("MismatchError", [])
    assert "_GLIBCXX_USE_CXX11_ABI=1" in message


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("no-gpu-code", {"gpus": (90, 70)}),
        ("driver-too-old", {"driver": "550.54.15", "cuda": "12.4", "gpus": (80,)}),
    ],
)
def test_cuda_13_on_a_host_that_cannot_run_it(kind, settings, make_env, driver):
    env, host = make_env(CUDA13), driver_settings(driver, **settings)
    report = diagnosed(env, kind, "HostError", host)
    assert mend(env, report, host) == ("cuda12-dali2.4.0", ["nvidia-dali-cuda120==2.4.0"])
    assert not list(site_packages(env).glob("*cuda13*")) + list(
        site_packages(env).glob("*codec_cu13*")
    )


@pytest.mark.parametrize(
    ("kind", "settings", "advice"),
    [
        ("driver-mismatch", {"libcuda": 803}, "Reboot"),
        ("driver-too-old", {"driver": "440.33.01", "cuda": "10.2"}, "Install a later driver."),
    ],
)
def test_a_fault_that_no_wheel_mends_gets_advice(kind, settings, advice, ops_env, driver):
    env, host = ops_env("cuda13-dali2.4.0"), driver_settings(driver, **settings)
    report = diagnosed(env, kind, "HostError", host)
    assert report["command"] is None
    assert report["advice"][0].startswith(advice)
    assert doctor(env, {**host, **CPU_ONLY}, status=0)["ok"]


def test_a_slimmed_dali_is_accepted_where_it_has_code(make_env, driver):
    env = make_env(CUDA13)
    (dist_info,) = site_packages(env).glob("nvidia_dali_cuda130-*.dist-info")
    (dist_info / "daliforge-slim.json").write_text('{"format": 1, "cubins": [90], "ptx": []}')
    replace_file(dist_info / "METADATA", b"Version: 2.4.0", b"Version: 2.4.0+slim.sm90")
    replace_file(dist_info / "RECORD", b"-2.4.0.dist", b"-2.4.0+slim.sm90.dist")
    dist_info.rename(str(dist_info).replace("2.4.0.dist", "2.4.0+slim.sm90.dist"))
    table = env.run("-m", "daliforge_ops", "doctor", env=driver_settings(driver)).stdout
    assert "2.4.0+slim.sm90, CUDA 13.4.92, slimmed to code for sm_90" in table
    a100 = driver_settings(driver, gpus=(80,))
    report = diagnosed(env, "slim-dali", "HostError", a100)
    assert mend(env, report, a100) == ("cuda13-dali2.4.0", ["nvidia-dali-cuda130==2.4.0"])


def test_nvidias_dali_on_a_ppu_is_replaced_by_the_locked_one(
    make_env, wheelhouse, dali_wheel, tmp_path
):
    ours, vendors, forged = ppu_indexes(tmp_path, wheelhouse, dali_wheel("cuda12", "1.53.0"))
    env = make_env("daliforge-ops[test]", f"daliforge-ops-cuda12=={__version__}+dali.1.53.0")
    host = {**ppu_host(tmp_path), "DALIFORGE_INDEX_URL": ours, "DALIFORGE_PPU_INDEX": vendors}
    host["UV_CACHE_DIR"] = tmp_path / "cache"  # Or the user's would keep a gigabyte from each run.
    report = diagnosed(env, "nvidia-dali", "HostError", host)

    install = ("-m", "daliforge_ops", "install")
    uv = {"UV": shutil.which("uv", path=Path(sys.executable).parent)}
    refused = env.run(*install, env={**host, **uv, "DALIFORGE_PPU_INDEX": forged}, status=1)
    assert "with the locked sha256" in refused.stderr
    assert doctor(env, status=0)["dali"]["version"] == "1.53.0"

    expected = ("ppu-cuda12-dali1.53.0", ["nvidia-dali-cuda120==1.53.0+ppu2.0.0"])
    assert mend(env, report, host) == expected
    assert "Kept nvidia-dali-cuda120==1.53.0+ppu2.0.0" in env.run(*install, env=host).stdout
    shutil.rmtree(tmp_path)


def test_importing_loads_nothing_and_loading_starts_no_process(ops_env):
    script = """
import sys, threading
import daliforge_ops
assert not {"nvidia", "ctypes", "subprocess", "json"} & sys.modules.keys()
assert not [line for line in open("/proc/self/maps") if "cuda" in line.rpartition("/")[2]]
from nvidia.dali import plugin_manager
events, load_library = [], plugin_manager.load_library
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and events.append(event))
plugin_manager.load_library = lambda path: events.append(path) or load_library(path)
threads = [threading.Thread(target=daliforge_ops.load) for _ in range(8)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
assert events == [daliforge_ops.plugin_path()], events
"""
    ops_env("cuda13-dali2.4.0").run("-c", script, env=CPU_ONLY)


def test_several_variants_and_two_projects_share_a_process(make_env, demo_wheelhouse):
    env = make_env(CUDA13, *demo_wheelhouse.glob("*.whl"))
    env.install("--no-deps", CUDA12)
    script = """
import daliforge_ops, demo_ops
daliforge_ops.load(), demo_ops.load()
from nvidia.dali import fn
assert fn.daliforge_ops.augment and fn.demo_ops.brighten
print(daliforge_ops._runtime.native().__name__, demo_ops._runtime.native().__name__)
"""
    names = env.run("-c", script, env=CPU_ONLY).stdout.split()
    assert names == ["daliforge_ops_cuda13._native", "demo_ops_cuda13._native"]
    diagnosed(env, "cuda-major", "MismatchError", {**CPU_ONLY, "DALIFORGE_OPS_VARIANT": "cuda12"})


def test_select_reads_a_doctors_report_and_a_paste(ops_env, make_env, driver, tmp_path):
    v100 = driver_settings(driver, gpus=(70,))
    (tmp_path / "node.json").write_text(json.dumps(doctor(ops_env("cuda12-dali1.53.0"), v100, 0)))
    (tmp_path / "old.txt").write_text(nvidia_smi("440.33.01", "10.2", "Tesla T4"), "utf-16")
    env, select = make_env("daliforge-ops"), ("-m", "daliforge_ops", "select", "--host")
    chosen = json.loads(env.run(*select, tmp_path / "node.json", "--json").stdout)
    assert chosen["requirement"] == f"daliforge-ops-cuda12=={__version__}+dali.1.53.0"
    assert "CUDA 11 needs driver" in env.run(*select, tmp_path / "old.txt", status=1).stdout
    assert "Cannot read" in env.run(*select, tmp_path / "absent", status=2).stderr
