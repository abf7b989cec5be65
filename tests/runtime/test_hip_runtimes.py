"""Real processes get one HIP runtime, and the right one, whichever package is imported first."""

import json
import sys
import zipfile

import pytest
from stand_in_hosts import kfd, rocminfo, tool, write
from stand_in_nodes import Node, shim_wheel, wheel
from stand_in_runtimes import GALAXY, HIP_6, HIP_7, Runtimes, copy
from support import PYTHON_TAG, run, uv

from daliforge.runtime.contract.elf import dynamic
from daliforge.runtime.diagnose.environment import Environment, inspect_environment
from daliforge.runtime.diagnose.selection import select
from daliforge.runtime.host import detect

pytestmark = pytest.mark.slow

HERE = Environment("3.12", "x86_64", "2.35")
MI300X = rocminfo(("gfx1036", "AMD Radeon Graphics"), ("gfx942", "AMD Instinct MI300X"))
SCRIPT = """
import ctypes, json, sys, warnings
seen = {"error": None, "copies": []}

def use(library):
    library.CopyInUse.restype = ctypes.c_void_p
    seen["copies"].append(library.CopyInUse())

def torch():
    use(__import__("torch").library)

def ours():
    from daliforge_ops import _runtime
    before = "torch" in sys.modules
    try:
        module = _runtime.native()
    except ImportError as error:
        seen["error"] = f"{type(error).__name__}: {error}"
    else:
        seen["variant"] = module.__name__.split(".")[0].removeprefix("daliforge_ops_")
        use(ctypes.CDLL(module.__file__))
    assert ("torch" in sys.modules) == before

with warnings.catch_warnings(record=True) as caught:
    for step in sys.argv[1:]:
        exec(step)
files = {line.split()[-1] for line in open("/proc/self/maps") if "hip" in line.rpartition("/")[2]}
seen["mapped"] = sorted(file for file in files if "libc10" not in file)
print(json.dumps({**seen, "warnings": [str(one.message) for one in caught]}))
"""
ORDERS = pytest.mark.parametrize("order", [("torch()", "ours()"), ("ours()", "torch()")], ids=str)


@pytest.fixture(scope="session")
def runtimes(tmp_path_factory):
    return Runtimes(tmp_path_factory.mktemp("runtimes"))


@pytest.fixture(scope="session")
def shim(tmp_path_factory):
    file = shim_wheel(tmp_path_factory.mktemp("shim"))
    with zipfile.ZipFile(file) as archive:
        archive.extractall(file.parent)
    return file


@pytest.fixture
def variant(matrix):
    return lambda name: next(v for v in matrix.variants if v.id == f"{name}-dali2.4.0-{PYTHON_TAG}")


class Machine:
    """The shim, and whatever a test puts into `site`. Its only programs are in `bin`."""

    def __init__(self, folder, shim, make_wheel):
        self.site, self.bin, self._make_wheel = folder / "site", folder / "bin", make_wheel
        self.settings = {"PYTHONPATH": f"{shim.parent}:{self.site}", "PATH": self.bin}
        self.settings |= {"LD_LIBRARY_PATH": ""}

    def install(self, *platforms):
        for platform in platforms:
            with zipfile.ZipFile(self._make_wheel(platform)) as archive:
                archive.extractall(self.site)

    def python(self, *arguments, status=0, **settings):
        settings = {**self.settings, **settings}
        return json.loads(run(sys.executable, "-S", *arguments, env=settings, status=status).stdout)

    def load(self, *steps, **settings):
        return self.python("-c", SCRIPT, *steps, **settings)

    def ask(self, command, **settings):
        return self.python("-m", "daliforge_ops", command, "--json", status=None, **settings)


@pytest.fixture
def machine(tmp_path, shim, runtimes, matrix, variant):
    return Machine(
        tmp_path, shim, lambda one: runtimes.native_wheel(tmp_path, matrix, variant(one))
    )


@pytest.fixture
def rocm7(runtimes, tmp_path):
    """The variables of a system whose ROCm 7 is on the library path."""
    sdk = runtimes.sdk(tmp_path / "opt/rocm", HIP_7, "7.1.1")
    return {"ROCM_PATH": sdk, "LD_LIBRARY_PATH": sdk / "lib"}


def assert_only(seen, file):
    assert (seen["error"], seen["warnings"]) == (None, [])
    assert seen["mapped"] == [str(file.resolve())]
    assert len(set(seen["copies"])) == 1


@ORDERS
@pytest.mark.parametrize("kind", ["bundled", "wheel", "preloaded wheel"])
def test_pytorchs_own_runtime_is_the_only_one(kind, order, machine, runtimes, rocm7):
    if kind == "bundled":
        own = runtimes.bundling_torch(machine.site, HIP_7)
    else:
        own = runtimes.sdk_wheel_torch(machine.site, preloads=kind != "wheel")
    machine.install("rocm7")
    assert_only(machine.load(*order, **rocm7), own)


def test_without_the_shim_these_stand_ins_do_load_two_copies(machine, runtimes, rocm7):
    runtimes.bundling_torch(machine.site, HIP_7)
    machine.install("rocm7")
    seen = machine.load("import daliforge_ops_rocm7._native", "torch()", **rocm7)
    assert len(seen["mapped"]) == 2


@ORDERS
def test_a_pytorch_built_on_the_system_keeps_the_sdk_that_it_names(order, machine, runtimes, rocm7):
    named = runtimes.sdk(machine.site / "rocm-7.0.2", HIP_7, "7.0.2")
    runtimes.torch(machine.site, HIP_7, "$ORIGIN/../../rocm-7.0.2/lib", hip="7.0.5", tag="RUNPATH")
    machine.install("rocm7")
    assert_only(machine.load(*order, ROCM_PATH=rocm7["ROCM_PATH"]), named / "lib" / HIP_7)
    assert_only(machine.load(*order, **rocm7), rocm7["LD_LIBRARY_PATH"] / HIP_7)


def test_the_library_path_overrides_a_bundled_copy_that_has_only_a_runpath(
    machine, runtimes, rocm7
):
    runtimes.bundling_torch(machine.site, HIP_7, tag="RUNPATH")
    machine.install("rocm7")
    assert_only(machine.load("ours()", "torch()", **rocm7), rocm7["LD_LIBRARY_PATH"] / HIP_7)


@ORDERS
@pytest.mark.parametrize(("torchs", "systems"), [(HIP_6, HIP_7), (HIP_7, HIP_6)])
def test_pytorch_decides_between_two_variants(torchs, systems, order, machine, runtimes, tmp_path):
    own = runtimes.bundling_torch(machine.site, torchs)
    sdk = runtimes.sdk(tmp_path / "opt/rocm", systems, f"{systems[-1]}.1.0")
    machine.install("rocm6", "rocm7")
    seen = machine.load(*order, ROCM_PATH=sdk, LD_LIBRARY_PATH=sdk / "lib")
    assert_only(seen, own)
    assert seen["variant"] == f"rocm{torchs[-1]}"


@ORDERS
def test_a_variant_for_another_runtime_is_refused_with_its_fix(order, machine, runtimes, rocm7):
    own = runtimes.bundling_torch(machine.site, HIP_6)
    machine.install("rocm7")
    seen = machine.load(*order, **rocm7, CUDA_VISIBLE_DEVICES="")
    assert seen["mapped"] == [str(own)]
    assert seen["error"].startswith("HostError: rocm7-")
    assert f"it needs {HIP_7}, and PyTorch uses {HIP_6} (ROCm 6.2, {own})." in seen["error"]
    assert "daliforge-ops-rocm6==" in seen["error"].splitlines()[-1]
    assert "hide the GPUs" not in seen["error"]


def test_doctor_names_the_mismatch_and_its_report_chooses_elsewhere(machine, runtimes, rocm7):
    runtimes.bundling_torch(machine.site, HIP_6)
    tool(machine.bin / "rocminfo", MI300X)
    machine.install("rocm7")
    report = machine.ask("doctor", **rocm7)
    assert [fault["kind"] for fault in report["faults"]] == ["sdk"]
    assert "daliforge-ops-rocm6==" in report["command"]
    file = write(machine.bin / "node.json", json.dumps(report))
    (machine.site / "torch").rename(machine.site / "gone")
    chosen = machine.python("-m", "daliforge_ops", "select", "--json", "--host", file)
    assert chosen["variant"].startswith("rocm6-")


def test_without_pytorch_the_library_path_comes_before_the_sdk(machine, runtimes, rocm7, tmp_path):
    machine.install("rocm7")
    sdk, emulator = rocm7["ROCM_PATH"], copy(runtimes.runtime(HIP_7), tmp_path / "own" / HIP_7)
    write(tmp_path / "text" / HIP_7, "INPUT(-lamdhip64)")
    assert_only(machine.load("ours()", ROCM_PATH=sdk), sdk / "lib" / HIP_7)
    path = f"{tmp_path}/absent::{tmp_path}/text:{emulator.parent}"
    assert_only(machine.load("ours()", ROCM_PATH=sdk, LD_LIBRARY_PATH=path), emulator)


def test_a_runtime_that_is_loaded_already_is_used_or_named(machine, runtimes, rocm7, tmp_path):
    machine.install("rocm7")
    same, other = (copy(runtimes.runtime(one), tmp_path / one) for one in (HIP_7, HIP_6))
    runtimes.sdk_wheel_torch(machine.site)
    assert_only(machine.load(f"ctypes.CDLL('{same}')", "ours()", "torch()", **rocm7), same)
    seen = machine.load("ours()", **rocm7, LD_PRELOAD=other)
    assert seen["mapped"] == [str(other)]
    assert f"this process has loaded {HIP_6} ({other})" in seen["error"]


@ORDERS
def test_a_second_copy_that_another_package_brings_is_pointed_out(order, machine, runtimes, rocm7):
    own, systems = runtimes.bundling_torch(machine.site, HIP_7), rocm7["LD_LIBRARY_PATH"] / HIP_7
    machine.install("rocm7")
    (warning,) = machine.load(*order, LD_PRELOAD=systems)["warnings"]
    assert "two HIP runtimes" in warning
    assert str(own) in warning and str(systems) in warning


def test_with_no_runtime_each_error_says_where_it_looked(machine, tmp_path):
    tool(machine.bin / "rocminfo", MI300X)
    reason = machine.ask("select")["reason"]
    machine.install("rocm7")
    (fault,) = machine.ask("doctor")["faults"]
    assert fault["kind"] == "no-runtime"
    error = machine.load("ours()", ROCM_PATH=tmp_path / "typo")["error"]
    for said, sdk in ((reason, "ROCM_PATH"), (fault["cause"], "ROCM_PATH"), (error, "typo")):
        for place in ("PyTorch", "LD_LIBRARY_PATH", "/opt/rocm", "ld.so.cache", sdk):
            assert place in said


@ORDERS
def test_another_vendors_runtime_goes_with_its_own_variant(order, machine, runtimes, tmp_path):
    dtk = runtimes.sdk(tmp_path / "dtk", GALAXY, "25.04.1", ".info/rocm_version")
    runtimes.torch(machine.site, GALAXY, hip="6.3.25211")
    machine.install("rocm6", "hygon-rocm6")
    seen = machine.load(*order, ROCM_PATH=dtk, LD_LIBRARY_PATH=dtk / "lib")
    assert_only(seen, dtk / "lib" / GALAXY)
    assert seen["variant"] == "hygon_rocm6"


@pytest.mark.parametrize(
    ("rocm", "torch", "release"), [("7.14.0", "rocm7", "7.14"), ("10.0.0", "rocm10", "10.0")]
)
def test_the_soname_is_not_taken_for_pytorchs_major(rocm, torch, release, runtimes, matrix, look):
    runtimes.sdk_wheel_torch(look.root, rocm)
    found = inspect_environment(matrix, [str(look.root)])
    assert (found.torch, found.torch_runtime.release) == (torch, release)
    assert select(matrix, look(), found).variant.platform == "rocm7"


@pytest.fixture
def look(matrix, tmp_path, monkeypatch):
    """Detect the host under `tmp_path`, which has the GPUs of these KFD nodes."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)

    def look(*nodes):
        for at, node in enumerate(nodes):
            write(tmp_path / f"sys/class/kfd/kfd/topology/nodes/{at}/properties", node)
        return detect(matrix.vendors, tmp_path)

    look.root = tmp_path
    return look


def test_the_systems_runtimes_are_found_in_order(look, runtimes, matrix, tmp_path, monkeypatch):
    def chosen():
        host = look(kfd(0), kfd(90402))
        return select(matrix, host, HERE).variant.platform, host.toolkit

    runtimes.sdk(tmp_path / "opt/rocm-6.4.3", HIP_6, "6.4.3")
    write(tmp_path / "etc/ld.so.conf", "/opt/rocm-6.4.3/lib\n")
    run("/sbin/ldconfig", "-X", "-r", tmp_path)
    assert chosen() == ("rocm6", "6.4")
    runtimes.sdk(tmp_path / "opt/rocm/core", HIP_7, "10.0.0")
    assert chosen() == ("rocm7", "10.0")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "opt/rocm-6.4.3"))
    assert chosen() == ("rocm6", "6.4")


def test_hygon_and_amd_share_a_variable_but_are_told_apart(look, runtimes, matrix, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(runtimes.sdk(look.root / "rocm", HIP_6, "6.3.3")))
    assert look().vendor is None
    dtk = runtimes.sdk(look.root / "dtk", GALAXY, "25.04.1", ".info/rocm_version")
    monkeypatch.setenv("ROCM_PATH", str(dtk))
    assert (look().vendor, look().cpu_only) == ("hygon", True)
    host = look(kfd(0, 0), kfd(90006, vendor_id=0x1D94))
    assert (host.vendor, host.toolkit, host.gpus[0].arch) == ("hygon", "25.04", "gfx906")
    tool(dtk / "bin/hy-smi", "HCU  Temp  AvgPwr\n0  41.0C  90.0W\n")
    tool(dtk / "bin/rocminfo", rocminfo(("gfx936", "BW"), maker="HYGON"))
    host = look()
    assert [gpu.arch for gpu in host.gpus] == ["gfx936"]
    assert [one.platform for one in select(matrix, host, HERE).ranked] == ["hygon-rocm6"]

    own = select(matrix, host, HERE).variant
    both = matrix._replace(variants=(own, own._replace(id="later", major=7)))
    for major in (6, 7):
        write(dtk / "include/hip/hip_version.h", f"#define HIP_VERSION_MAJOR {major}\n")
        assert select(both, look(), HERE).variant.major == major


def test_a_library_cut_anywhere_is_read_rightly_or_not_at_all(runtimes, tmp_path):
    whole, file = runtimes.runtime(HIP_7).read_bytes(), tmp_path / "cut.so"
    found = set()
    for end in range(0, len(whole), 61):
        file.write_bytes(whole[:end])
        found.add(dynamic(file))
    assert {one and one.soname for one in found} == {None, HIP_7}


def test_install_brings_no_dali_and_keeps_pytorch(shim, runtimes, matrix, variant, rocm7, tmp_path):
    node, links = Node(tmp_path, shim), tmp_path / "links"
    facts = {"2.9+rocm6.4": "hip = '6.4.43484'", "3.0": "cuda = '13.0'"}
    own, _ = (wheel(links, "torch", at, {"torch/version.py": text}) for at, text in facts.items())
    uv("pip", "install", "-q", "--no-cache", "--python", node.env.python, own)
    copy(runtimes.runtime(HIP_6), node.packages / "torch/lib/libamdhip64.so")
    runtimes.native_wheel(links, matrix, variant("rocm7"))
    runtimes.native_wheel(links, matrix, variant("rocm6"), ["torch>=3"])
    tool(tmp_path / "opt/rocm/bin/rocminfo", MI300X)
    before, options = node.files(), {"index": links, "variant": None, **rocm7}
    options["PATH"] = sys.executable.rpartition("/")[0]
    assert "would replace PyTorch for ROCm" in node.install(**options, status=1)
    assert node.files() == before

    runtimes.native_wheel(links, matrix, variant("rocm6"), ["torch"])
    assert "the processor's own GPU, AMD Radeon Graphics (gfx1036)" in node.install(**options)
    installed = sorted(one.name.split("-")[0] for one in node.packages.glob("*.dist-info"))
    assert installed == ["daliforge_ops", "daliforge_ops_rocm6", "torch"]
    assert before.items() <= node.files().items()
    assert node.faults(**rocm7) == []
