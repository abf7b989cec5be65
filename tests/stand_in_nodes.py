"""A node with the real shim, and wheels that pass for DALI and a variant but install at once."""

import json
import os
import shutil
from dataclasses import replace

from stand_in_vendor import site_packages
from support import PYTHON_TAG, ROOT, Env

from daliforge import __version__ as VERSION
from daliforge.builder.request import Request
from daliforge.builder.shim import build_shim
from daliforge.project.choose import running_python
from daliforge.project.config import load_project
from daliforge.release.index.update import add_to_index
from daliforge.runtime.contract.manifest import Architectures, LinkedDali, Manifest
from daliforge.support.files import file_sha256
from daliforge.wheel.archive import write_wheel

CODEC = "nvidia/nvimgcodec/libnvimgcodec.so.0"
KERNEL = "daliforge_ops_cuda13/plugin.so"


def shim_wheel(folder, version=VERSION, dependencies=()):
    project = load_project(ROOT)
    metadata = replace(project.metadata, version=version, dependencies=dependencies)
    return build_shim(Request(replace(project, metadata=metadata), folder))


def wheel(folder, name, version, files, requires=(), build=None):
    stem, root = f"{name.replace('-', '_')}-{version}", folder / "unpacked"
    headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    tags = ["Root-Is-Purelib: true", "Tag: py3-none-any", *([f"Build: {build}"] if build else [])]
    for path, text in {
        **files,
        f"{stem}.dist-info/METADATA": "\n".join(["Metadata-Version: 2.1", *headers, ""]),
        f"{stem}.dist-info/WHEEL": "\n".join(["Wheel-Version: 1.0", *tags, ""]),
    }.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    path = write_wheel(root, folder / f"{stem}{f'-{build}' if build else ''}-py3-none-any.whl")
    shutil.rmtree(root)
    return path


def dali_wheel(folder, major, version="2.4.0", commit="abc", requires=()):
    wheel(folder, codec := f"nvidia-nvimgcodec-cu{major}", "0.9", {CODEC: f"{major}"})
    files = {f"nvidia/dali/libdali{one}.so": "" for one in ("", "_core", "_operators")}
    facts = {"version": version, "cuda_version": f"{major}.0", "git_sha": commit}
    files["nvidia/dali/__init__.py"] = "".join(f"__{k}__ = '{v}'\n" for k, v in facts.items())
    needs = [codec, *requires]
    return wheel(folder, f"nvidia-dali-cuda{major}0", version, files, needs)


def native_wheel(
    folder,
    dali,
    kernel="first",
    build=None,
    requires=(),
    project="daliforge",
    release=VERSION,
    commit="abc",
):
    """The variant that was linked to the wheel `dali`. Its plugin is the text `kernel`."""
    name, version = dali.name.split("-")[:2]
    name, platform = name.replace("_", "-"), name.removeprefix("nvidia_dali_")[:-1]
    manifest = Manifest(
        name=f"{project}-ops",
        package=f"{project}_ops",
        shim_version=release,
        distribution=f"{project}-ops-{platform}",
        version=f"{release}+dali.{version}",
        variant=f"{platform}-dali{version}-{PYTHON_TAG}",
        platform=platform,
        vendor="nvidia",
        api="cuda",
        major=int(platform[-2:]),
        python=running_python(),
        processor=os.uname().machine,
        daliforge=VERSION,
        dali=LinkedDali(name, version, "index", dali.name, file_sha256(dali), git_sha=commit),
        architectures=Architectures((70, 80, 90), ()),
        plugin="plugin.so",
    )
    package = f"{project}_ops_{platform}"
    files = {"manifest.json": json.dumps(manifest.as_json()), "plugin.so": kernel}
    files = {f"{package}/{path}": text for path, text in files.items()}
    needs = [f"{name}=={version}", f"{project}-ops=={release}", *requires]
    return wheel(folder, manifest.distribution, manifest.version, files, needs, build)


class Node:
    """`site` is an index that starts with DALI 2.4.0 and its variant, for CUDA 12 and 13."""

    def __init__(self, folder, shim):
        self.wheels, self.site, self.usual = folder / "wheels", folder / "site", folder / "usual"
        self.dalis = {major: dali_wheel(self.wheels, major) for major in (12, 13)}
        natives = [self.native(major) for major in (12, 13)]
        add_to_index([*self.wheels.glob("nvidia_*.whl"), *natives], self.site)
        add_to_index(sorted(self.wheels.glob("nvidia_*.whl")), self.usual)
        self.env, self.temporary = Env.create(folder / "env"), folder / "tmp"
        self.env.install(shim)
        self.packages = site_packages(self.env)
        self.temporary.mkdir()
        usual = (self.usual / "simple").as_uri()
        self.settings = {"PIP_INDEX_URL": usual, "UV_DEFAULT_INDEX": usual}
        self.settings |= {"PIP_CONFIG_FILE": "/dev/null", "UV_CACHE_DIR": folder / "cache"}
        self.settings |= {"TMPDIR": self.temporary, "PIP_CACHE_DIR": folder / "cache"}

    def native(self, major=13, **options):
        return native_wheel(self.wheels, self.dalis[major], **options)

    def start_with(self, major):
        """Install a variant and its DALI, sooner than `install` would."""
        self.env.install("--no-deps", "--no-cache", *self.wheels.glob(f"*_cu*{major}*-*.whl"))

    def shim(self, *arguments, status=0, **settings):
        settings = {**self.settings, **settings}
        done = self.env.run("-m", "daliforge_ops", *arguments, env=settings, status=status)
        assert "s3cr3t" not in done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    def install(self, *arguments, index=None, variant="cuda13", **options):
        chosen = ("--variant", f"{variant}-dali2.4.0") if variant else ()
        return self.shim(
            "install", *chosen, "--index-url", index or self.site, *arguments, **options
        )

    def faults(self, **settings):
        report = json.loads(self.shim("doctor", "--json", status=None, **settings))
        return [fault["kind"] for fault in report["faults"]]

    def files(self):
        """Every file and folder of the environment, but for the byte code that Python writes."""
        paths = (path for path in self.env.root.rglob("*") if "__pycache__" not in path.parts)
        return {
            str(path.relative_to(self.env.root)): (
                path.lstat().st_mode,
                path.is_file() and not path.is_symlink() and path.read_bytes(),
            )
            for path in paths
        }

    @property
    def variant(self):
        """The target in use, which has no fault."""
        return json.loads(self.shim("doctor", "--json"))["variant"].removesuffix(f"-{PYTHON_TAG}")

    @property
    def kernel(self):
        return (self.packages / KERNEL).read_text()
