"""Operators that need CUDA's libraries, conda-forge's, or any other shared library."""

import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from builds import borrowing_cache
from PIL import Image
from support import daliforge, run
from tiny import manifest_of

from daliforge.wheel.audit import audit

PROJECTS = Path(__file__).with_name("projects")
READ = """
import json, sys
import numpy as np
from nvidia import dali
import acme.readers

acme.readers.load()
pipeline = dali.Pipeline(batch_size=2, num_threads=2, device_id=None)
with pipeline:
    pipeline.set_outputs(dali.fn.acme.decode_tiff(dali.fn.acme.list_reader(list=sys.argv[1])))
pipeline.build()
images = [np.array(image).tolist() for _ in range(2) for image in pipeline.run()[0]]
loaded = sorted({line.split()[-1] for line in open("/proc/self/maps") if "/" in line})
print(json.dumps([images, loaded]))
"""


def built(name, folder, **options):
    project = shutil.copytree(PROJECTS / name, folder / name)
    results = json.loads(daliforge("build", "--json", cwd=project, **options).stdout)
    return project, [Path(result["wheel"]) for result in results]


def names_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return archive.namelist()


def member(wheel, ending):
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(next(name for name in archive.namelist() if name.endswith(ending)))


@pytest.fixture(scope="module")
def readers(compilers, tmp_path_factory):
    return built("readers", tmp_path_factory.mktemp("readers"))


def test_a_reader_and_a_tiff_decoder_run_on_a_clean_node(readers, dali_env, tmp_path):
    env = dali_env(*readers[1])
    images = [np.random.default_rng(n).integers(0, 256, (4 + n, 5), np.uint8) for n in range(3)]
    for image, compression in zip(images, ("lzma", "tiff_lzw", "tiff_adobe_deflate"), strict=True):
        Image.fromarray(image).save(tmp_path / f"{len(image)}.tiff", compression=compression)
    (tmp_path / "list.yml").write_text("files: [4.tiff, 5.tiff, 6.tiff]\n")
    # PyTorch puts the system's C++ runtime before all other libraries, as the second run does.
    for variables in ({}, {"LD_PRELOAD": "libstdc++.so.6"}):
        done = env.run("-c", READ, "list.yml", cwd=tmp_path, env=variables)
        decoded, loaded = json.loads(done.stdout)
        assert decoded == [image.tolist() for image in (*images, images[0])]
    ours = [Path(path).name for path in loaded if "/acme_readers_cuda13.libs/" in path]
    assert {"libtiff", "liblzma", "libyaml"} <= {name.partition("-")[0] for name in ours}
    assert not [path for path in loaded if "/toolchains/" in path]

    (tmp_path / "list.yml").write_text("files:\n  - [\n")
    assert (
        "of the list is not YAML" in env.run("-c", READ, "list.yml", cwd=tmp_path, status=1).stderr
    )


def test_bundled_libraries_are_in_the_sbom_with_their_licences_and_keep_the_tag(readers):
    native = readers[1][0]
    assert int(re.search(r"manylinux_2_(\d+)", native.name)[1]) <= 28
    packages = json.loads(member(native, "daliforge.cdx.json"))["components"]
    by_name = {package["name"]: package for package in packages}
    assert by_name["libtiff"]["purl"].startswith("pkg:conda/libtiff@")
    assert by_name["yaml-cpp"]["licenses"] == [{"license": {"name": "MIT"}}]
    listed = {file["name"] for package in packages for file in package.get("components", ())}
    bundled = [Path(name).name for name in names_in(native) if ".libs/" in name]
    assert {re.sub(r"-[0-9a-f]{8}\.", ".", name) for name in bundled} == listed
    licensed = {name.split("/")[3] for name in names_in(native) if "/licenses/bundled/" in name}
    assert licensed == {package["name"] for package in manifest_of(native)["bundled"]}


def test_the_libraries_are_locked_by_hash(readers):
    project = readers[0]
    lock, settings = project / "daliforge.lock", project / "pyproject.toml"
    texts = lock.read_text(), settings.read_text()

    def error():
        done = daliforge("build", "--locked", "--json", cwd=project, status=1)
        return json.loads(done.stdout)[0]["error"]

    assert "up to date" in daliforge("build", "--locked", "--offline", cwd=project).stdout
    lock.write_text(re.sub(r'("libtiff=.*" = ")\w{8}', r"\g<1>00000000", texts[0]))
    assert f"packages do not match the hashes in {lock}" in error()
    lock.write_text(texts[0])
    settings.write_text(texts[1].replace('"libtiff"', '"libtiff", "lmdb"'))
    assert "--locked forbids" in error()
    settings.write_text(texts[1])


def test_a_library_that_conda_forge_lacks_is_named(tiny):
    tiny.configure(libraries=["libtiff >=999"])
    error = tiny.build(status=2)[0]["error"]
    assert "libtiff" in error and "Correct tool.daliforge.libraries" in error


def test_curand_and_npp_build_for_each_cuda_major_and_load_from_nvidias_wheels(
    wheelhouse, dali_env, tmp_path
):
    """The wheelhouse has left the compilers in the cache. No other test needs these libraries."""
    cache = borrowing_cache(tmp_path / "cache")
    _, (*natives, shim) = built("cuda_libraries", tmp_path, env={"DALIFORGE_CACHE": cache})
    for native, suffix in zip(natives, ("-cu11", "-cu12", ""), strict=True):
        needs = re.findall(r"Requires-Dist: ([\w-]+)", member(native, "METADATA").decode())
        assert needs[1:] == [f"nvidia-curand{suffix}", f"nvidia-npp{suffix}", "noise-ops"]
        assert not [name for name in names_in(native) if re.search("libcurand|libnpp", name)]
        assert not audit(native).problems
    shutil.rmtree(cache)
    env = dali_env("--no-deps", "nvidia-dali-cuda130==2.4.0")
    env.install("--no-cache", f"{shim}[test]", natives[-1])
    env.run("-m", "noise_ops", "test", "--", "-m", "not gpu")


def test_the_toolkit_has_what_dalis_headers_include_and_a_driver_stub(tiny):
    headers = "cuda cufft cufile curand_kernel nppi_geometry_transforms nvjpeg nvml"
    headers += " nvtx3/nvToolsExt rapidjson/reader third_party/dlpack/include/dlpack/dlpack"
    source = "".join(f"#include <{name}.h>\n" for name in headers.split())
    source += '__attribute__((visibility("default"))) int Start() { return cuInit(0); }\n'
    tiny.write("src/driver.cc", source)
    tiny.edit(
        "CMakeLists.txt", "src/launch.cc)", "src/launch.cc src/driver.cc LINK CUDA::cuda_driver)"
    )
    wheel = tiny.build()[0]["wheel"]
    assert b"libcuda.so.1" in member(wheel, ".so")
    assert not [name for name in names_in(wheel) if "libcuda" in name]

    tiny.edit("CMakeLists.txt", "CUDA::cuda_driver", "CUDA::cufft")
    assert 'Add "cufft" to tool.daliforge.cuda-libraries' in tiny.build(status=1)[0]["error"]


def prebuilt(tiny, source, *flags):
    """A library from this machine's own compiler, outside the project, whose `Extra` is called."""
    folder = tiny.root.parent / "sdk" / "lib"
    tiny.write(folder / "extra.cc", source)
    run(
        "g++",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libextra.so.1",
        *flags,
        "extra.cc",
        "-olibextra.so.1",
        cwd=folder,
    )
    link = f'target_link_libraries(_native PRIVATE "{folder}/libextra.so.1")\n'
    tiny.write("CMakeLists.txt", (tiny.root / "CMakeLists.txt").read_text() + link)
    return folder


def test_a_prebuilt_library_is_bundled_and_named_if_it_raises_the_tag(tiny):
    # glibc 2.34 gave dlopen a new version.
    source = "#include <dlfcn.h>\nint Extra() { return dlopen(0, RTLD_LAZY) ? 7 : 0; }\n"
    folder = prebuilt(tiny, source)
    tiny.write("src/header.h", "int Extra();\n#define FROM_HEADER Extra()\n")
    done = tiny.run("build", "--json")
    assert re.search(r"tagged manylinux_2_34.* because of libextra-\w{8}\.so\.1", done.stderr)
    assert f"No licence file was found for {folder}/libextra.so.1" in done.stderr

    tiny.write(folder.parent / "LICENSE.txt", "Terms")
    prebuilt(tiny, "int Extra() { return 8; }\n")
    done = tiny.run("build", "--json")
    result = json.loads(done.stdout)[0]
    assert "libextra" not in done.stderr
    assert member(result["wheel"], "licenses/bundled/libextra/LICENSE.txt") == b"Terms"
    shutil.rmtree(folder)
    assert tiny.value(result) == 8


@pytest.mark.parametrize("parameter", ["const std::string &", "const Named &"])
def test_a_library_of_the_other_cxx_abi_is_named(tiny, parameter):
    """The first fails to link. The second links, and would read `Named` with another layout."""
    shared = f"#include <string>\nstruct Named {{ std::string name; }};\nint Extra({parameter})"
    prebuilt(tiny, f"{shared} {{ return 1; }}\nstd::string Name() {{ return {{}}; }}\n")
    tiny.write("src/header.h", f"{shared};\n#define FROM_HEADER Extra({{}})\n")
    error = tiny.build(status=1)[0]["error"]
    assert error.startswith("libextra.so.1 was compiled with _GLIBCXX_USE_CXX11_ABI=1, and DALI")
