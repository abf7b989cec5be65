"""The wheel's own tests fail under the emulator once its machine code has a fault."""

import re
import shutil
import struct
from io import BytesIO

import pytest
from elftools.elf.elffile import ELFFile
from emulator.node import amd_node
from support import ROOT, run

from daliforge.toolchain.hip import ARCH_FLAGS

S_BARRIER, S_NOP = (struct.pack("<I", word) for word in (0xBF8A0000, 0xBF800000))
DECODES = "test_decode.py::test_every_kind_of_file_gives_pillows_bytes[gpu]"
RESIZES = "test_arrays.py::test_resize_equals_pillows[gpu-bicubic]"


def find_kernel(library, arch, name):
    """The slices of `library` that hold the kernel's code object, and the kernel itself."""
    for bundle in re.finditer(b"__CLANG_OFFLOAD_BUNDLE__", library):
        entry = library.index(f"hipv4-amdgcn-amd-amdhsa--{arch}".encode(), bundle.end()) - 24
        offset, size = struct.unpack_from("<2Q", library, entry)
        whole = slice(bundle.start() + offset, bundle.start() + offset + size)
        elf = ELFFile(BytesIO(library[whole]))
        for symbol in elf.get_section_by_name(".dynsym").iter_symbols():
            if name in symbol.name and symbol["st_info"]["type"] == "STT_FUNC":
                start = whole.start + next(elf.address_offsets(symbol["st_value"]))
                return whole, slice(start, start + symbol["st_size"])
    raise LookupError(name)


@pytest.fixture
def with_changed_code(builds, tmp_path):
    """Runs a test of the wheel, on a copy whose bytes `change` has edited. Returns its output."""
    env = builds.amd_env(builds.rocm_wheels())
    (site,) = env.root.glob("lib/*/site-packages")
    for folder in site.glob("daliforge_ops_rocm7*"):
        shutil.copytree(folder, tmp_path / folder.name)
    (module,) = tmp_path.glob("*/_native*.so")

    def run_test(test, arch, change):
        library = bytearray(module.read_bytes())
        change(library)
        module.write_bytes(library)
        options = ("-p", "daliforge_ops._runtime.testing.plugin", "-p", "no:cacheprovider")
        options += ("--require-gpu", "--capture=no", f"{site}/daliforge_ops/tests/{test}")
        options += ("--import-mode=append",)  # Otherwise the original would come before the copy.
        node = amd_node(arch) | {"PYTHONPATH": tmp_path}
        done = env.run("-m", "pytest", *options, env=node, status=None)
        return done.stdout + done.stderr

    return run_test


def test_a_decoder_without_a_barrier_misreads_good_files(with_changed_code):
    def remove_a_barrier(library):
        _, kernel = find_kernel(library, "gfx942", "SumDcKernel")
        assert S_BARRIER in library[kernel]
        library[kernel] = library[kernel].replace(S_BARRIER, S_NOP, 1)

    said = with_changed_code(DECODES, "gfx942", remove_a_barrier)
    assert re.search(r"^E +(Mismatched elements|ValueError: .* corrupt)", said, re.M), said


@pytest.mark.parametrize(("flag", "outcome"), [(True, "1 passed"), (False, "Mismatched elements")])
def test_gfx950_resizes_rightly_only_with_its_flag(
    with_changed_code, hip_compiler, tmp_path, flag, outcome
):
    command = [word for word in hip_compiler if flag or word not in ARCH_FLAGS["gfx950"]]
    command += ["--offload-arch=gfx950", "--cuda-device-only", "--no-gpu-bundle-output", "-c"]
    command += ["-DDALIFORGE_HIP=1", f"-I{ROOT}/cpp/include", f"-I{ROOT}/cpp/operators"]
    run(*command, ROOT / "cpp/operators/resize/gpu.cu", "-o", tmp_path / "resize.elf")
    code = (tmp_path / "resize.elf").read_bytes()

    def replace_code(library):
        whole, _ = find_kernel(library, "gfx950", "RunSweeps")
        assert len(code) <= len(library[whole])
        library[whole.start : whole.start + len(code)] = code

    assert outcome in with_changed_code(RESIZES, "gfx950", replace_code)
