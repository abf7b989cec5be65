"""Recognising this machine, with stand-ins for its driver, its tools, /proc, /sys and /dev."""

import pytest
from stand_in_hosts import (
    driver_settings,
    kfd,
    nvcc,
    nvidia_smi,
    ppu_smi,
    proc_version,
    rocminfo,
    tool,
    write,
)

from daliforge.runtime.contract.errors import UsageError
from daliforge.runtime.contract.matrix import Detect, Vendor
from daliforge.runtime.host import Gpu, Host, detect
from daliforge.runtime.host.sysfs import glance, visible

NO_DRIVER = {"libcuda": 34, "nvml": 9}


@pytest.fixture
def look(matrix, driver, tmp_path, monkeypatch):
    """Detect the host under `tmp_path`, whose only programs are in `tmp_path/bin`."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def look(vendors=matrix.vendors, **settings):
        for name, value in driver_settings(driver, **settings).items():
            monkeypatch.setenv(name, value)
        return detect(vendors, tmp_path)

    return look


def add_proc(root, driver, *models):
    write(root / "proc/driver/nvidia/version", proc_version(driver))
    for at, model in enumerate(models):
        write(root / f"proc/driver/nvidia/gpus/0000:0{at}:00.0/information", f"Model: \t {model}\n")


def add_pci(root, vendor, kind):
    write(root / f"sys/bus/pci/devices/{vendor}/vendor", f"0x{vendor}\n")
    write(root / f"sys/bus/pci/devices/{vendor}/class", f"0x{kind}\n")


def archs(host):
    return [gpu.arch for gpu in host.gpus]


def test_libcuda_is_asked_first_and_so_cuda_compat_is_seen(look, tmp_path):
    add_proc(tmp_path, "470.82.01", "NVIDIA A100")
    write(tmp_path / "usr/local/cuda/version.json", '{"cuda": {"version": "11.8.0"}}')
    host = look(cuda="12.2", gpus=(80, 70))
    assert (host.vendor, host.driver, host.cuda) == ("nvidia", "470.82.01", "12.2")
    assert (archs(host), host.toolkit, host.source) == ([80, 70], "11.8", "libcuda")
    assert "cuda-compat" in host.notes[0]


def test_nvml_then_nvidia_smi_then_proc_are_the_fallbacks(look, tmp_path):
    assert look(**NO_DRIVER) == Host()
    add_proc(tmp_path, "550.54.15", "Tesla V100-PCIE-16GB")
    host = look(**NO_DRIVER)
    assert (host.source, host.cuda, archs(host)) == ("/proc", "12.4", [70])
    tool(tmp_path / "bin/nvidia-smi", nvidia_smi("550.54.15", "12.4", "Tesla T4"))
    host = look(**NO_DRIVER)
    assert (host.source, archs(host)) == ("nvidia-smi", [75])
    host = look(libcuda=34, gpus=(86,))
    assert (host.source, host.driver, archs(host)) == ("NVML", "580.65.06", [86])


@pytest.mark.parametrize(("how", "told"), [("hang", "no answer in 2 s"), ("crash", "crashed")])
def test_a_hung_or_crashing_driver_costs_only_its_answer(how, told, look, tmp_path, monkeypatch):
    monkeypatch.setenv("DALIFORGE_PROBE_TIMEOUT", "2")
    add_proc(tmp_path, "580.65.06", "NVIDIA H200")
    tool(tmp_path / "bin/nvidia-smi", then="kill -SEGV $$")
    host = look(libcuda=how, nvml="crash")
    assert (host.source, archs(host), host.trouble.kind) == ("/proc", [90], "driver-silent")
    assert told in host.trouble.cause


def test_a_bad_time_limit_is_refused(look, monkeypatch):
    monkeypatch.setenv("DALIFORGE_PROBE_TIMEOUT", "soon")
    with pytest.raises(UsageError, match="DALIFORGE_PROBE_TIMEOUT is 'soon'"):
        look()


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({"libcuda": 803}, "driver-mismatch"),
        ({"libcuda": 804}, "driver-mismatch"),
        ({"libcuda": 999, "nvml": 18}, "driver-mismatch"),
        ({"libcuda": 802}, "driver-failed"),
        ({"libcuda": 100, "nvml": 9}, "no-driver"),
        ({"libcuda": 999, "nvml": 9}, "no-driver"),
    ],
)
def test_a_driver_that_does_not_start_is_told_apart(settings, kind, look):
    assert look(**settings).trouble.kind == kind


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("2,0", [90, 70]),
        ("1, 7, 0", [80]),
        ("GPU-2abc", [90]),
        ("MIG-1234", [70, 80, 90]),
        ("", []),
        ("-1", []),
    ],
)
def test_cuda_visible_devices_is_honoured(listed, expected, look, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    host = look(libcuda=34, gpus=(70, 80, 90))
    assert (archs(host), host.cpu_only) == (expected, not expected)


def test_gpus_that_libcuda_hides_are_no_trouble(look, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    host = look(libcuda=100)
    assert (host.vendor, host.cpu_only, host.trouble) == ("nvidia", True, None)


def test_a_uuid_that_cannot_be_looked_up_could_be_any_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-1234")
    assert visible([Gpu("Tesla V100", 70)]) == (Gpu("Tesla V100", 70),)


def test_a_ppu_is_found_before_the_nvidia_it_imitates_and_its_sdk_gives_the_major(look, tmp_path):
    sdk = tmp_path / "usr/local/PPU_SDK"
    tool(sdk / "ppu-smi/bin/ppu-smi", ppu_smi("13.0"))
    tool(sdk / "CUDA_SDK/bin/nvcc", nvcc("12.6"))
    host = look(gpus=(80,))
    assert (host.vendor, host.cuda, host.gpus[0].name) == ("ppu", "12.6", "PPU-ZW810E")


def test_a_ppu_sdk_without_a_ppu_yields_to_a_real_gpu(look, tmp_path, monkeypatch):
    monkeypatch.setenv("PPU_HOME", str(tmp_path / "sdk"))
    tool(tmp_path / "sdk/ppu-smi/bin/ppu-smi", "no device", then="exit 9")
    assert look().vendor == "nvidia"
    host = look(**NO_DRIVER)
    assert (host.vendor, host.cpu_only) == ("ppu", True)


def test_a_libcuda_from_the_ppus_sdk_is_the_ppus(look, driver, monkeypatch):
    monkeypatch.setenv("PPU_SDK", str(driver))
    assert look().vendor == "ppu"


def test_a_ppu_whose_tool_hangs_is_still_a_ppu(look, tmp_path, monkeypatch):
    monkeypatch.setenv("DALIFORGE_PROBE_TIMEOUT", "0.2")
    tool(tmp_path / "bin/ppu-smi", then="/bin/sleep 600")
    assert look().vendor == "ppu"


def test_a_ppu_is_found_by_its_device_node_or_by_its_name_in_nvidia_smi(look, tmp_path):
    tool(tmp_path / "bin/nvidia-smi", nvidia_smi("580.65.06", "13.0", "PPU-ZW810E"))
    assert look(**NO_DRIVER).vendor == "ppu"
    write(tmp_path / "dev/alixpu_ctl")
    assert look().vendor == "ppu"


@pytest.mark.parametrize(
    ("pci", "kind", "vendor"),
    [
        ("1ded", "030200", "ppu"),
        ("1ded", "020000", "nvidia"),  # A network card by the PPU's maker.
        ("1d94", "0b4000", "hygon"),
        ("1d94", "060000", "nvidia"),  # The bridge of a Hygon processor.
        ("1e3e", "120000", "iluvatar"),
        ("9999", "038000", "metax"),
        ("1ed5", "030000", "moore-threads"),
        ("1002", "030000", "nvidia"),
    ],
)
def test_other_vendors_are_named_by_their_accelerators(pci, kind, vendor, look, tmp_path):
    add_pci(tmp_path, pci, kind)
    assert look().vendor == vendor


def test_a_projects_own_vendor_is_found_by_its_vendor_file(look, tmp_path):
    acme = Vendor(
        "Acme", Detect(devices=("/dev/acme*",), sdk_default=("/acme",)), toolkit_root="{sdk}/cu"
    )
    write(tmp_path / "dev/acme0")
    tool(tmp_path / "acme/cu/bin/nvcc", nvcc("11.8"))
    host = look({"acme": acme})
    assert (host.vendor, host.cuda) == ("acme", "11.8")


def test_a_jetson_is_not_an_ordinary_nvidia_host(look, tmp_path):
    write(tmp_path / "etc/nv_tegra_release", "# R36 (release), REVISION: 3.0, GCID: 1\n")
    assert look(driver="540.3.0", cuda="12.2", gpus=(87,))[:2] == ("jetson", "L4T 36.3.0")


def test_a_jetson_on_cuda_13_runs_the_ordinary_builds(look, tmp_path):
    write(tmp_path / "etc/nv_tegra_release", "# R38 (release), REVISION: 2.0, GCID: 1\n")
    host = look(driver="580.00", cuda="13.0", gpus=(110,))
    assert (host.vendor, host.gpus[0].arch) == ("nvidia", 110)


def test_amd_is_read_from_rocminfo_or_kfd_without_its_processors(look, tmp_path, monkeypatch):
    tool(tmp_path / "opt/rocm/bin/rocminfo", rocminfo(("gfx942", "AMD Instinct MI300X")))
    write(tmp_path / "opt/rocm/.info/version", "6.3.3-74\n")
    host = look(**NO_DRIVER)
    assert (host.vendor, archs(host), host.toolkit) == ("rocm", ["gfx942"], "6.3")
    for node, target in {0: 0, 2: 90010, 10: 110000}.items():
        write(tmp_path / f"sys/class/kfd/kfd/topology/nodes/{node}/properties", kfd(target))
    assert archs(look(**NO_DRIVER)) == ["gfx90a", "gfx1100"]
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    assert archs(look(**NO_DRIVER)) == ["gfx1100"]
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "9.0.10")
    assert archs(look(**NO_DRIVER)) == ["gfx90a"]


def test_with_cards_of_both_makers_pytorch_decides(look, tmp_path, monkeypatch):
    node = write(tmp_path / "sys/class/kfd/kfd/topology/nodes/1/properties", kfd(120001))
    assert look().vendor == "nvidia"
    write(tmp_path / "site/torch/version.py", "cuda = None\nhip = '7.1.25424'\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert look().vendor == "rocm"
    node.write_text(kfd(100306))
    assert look().vendor == "nvidia"


def test_a_glance_settles_only_a_host_whose_files_agree(matrix, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    assert glance(matrix.vendors, tmp_path) == Host()
    library = write(tmp_path / "usr/lib64/libcuda.so.580.65.06")
    library.with_name("libcuda.so.1").symlink_to(library)
    assert glance(matrix.vendors, tmp_path) is None
    add_proc(tmp_path, "580.65.06", "NVIDIA H200")
    assert archs(glance(matrix.vendors, tmp_path)) == [90]
    add_proc(tmp_path, "580.65.06", "Unknown")
    assert glance(matrix.vendors, tmp_path) is None
    add_proc(tmp_path, "570.86.15", "NVIDIA H200")
    assert glance(matrix.vendors, tmp_path) is None
