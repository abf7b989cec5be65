"""A node with the real shim, and wheels that pass for DALI and a variant but install at once."""

import json
import shutil
import zipfile

from stand_in_vendor import site_packages
from support import PYTHON_TAG, Env

from daliforge.release.index.update import add_to_index
from daliforge.support.files import file_sha256
from daliforge.wheel.archive import write_wheel

CODEC = "nvidia/nvimgcodec/libnvimgcodec.so.0"
KERNEL = "daliforge_ops_cuda13/plugin.so"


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
        (root / path).write_text(text)
    path = write_wheel(root, folder / f"{stem}{f'-{build}' if build else ''}-py3-none-any.whl")
    shutil.rmtree(root)
    return path


class Node:
    """`site` is an index that starts with DALI 2.4.0 and its variant, for CUDA 12 and 13."""

    def __init__(self, folder, wheelhouse):
        self.wheels, self.site, self.usual = folder / "wheels", folder / "site", folder / "usual"
        (real,) = wheelhouse.glob(f"*_cuda13-*+dali.2.4.0-{PYTHON_TAG}-*")
        self.manifest = zipfile.ZipFile(real).read("daliforge_ops_cuda13/manifest.json").decode()
        self.dalis = {major: self._dali(major) for major in (12, 13)}
        natives = [self.native(major) for major in (12, 13)]
        add_to_index([*self.wheels.glob("nvidia_*.whl"), *natives], self.site)
        add_to_index(sorted(self.wheels.glob("nvidia_*.whl")), self.usual)
        self.env = Env.create(folder / "env")
        self.env.install(*wheelhouse.glob("daliforge_ops-*.whl"))
        self.packages = site_packages(self.env)
        usual = (self.usual / "simple").as_uri()
        self.settings = {"PIP_INDEX_URL": usual, "UV_DEFAULT_INDEX": usual}
        self.settings |= {"PIP_CONFIG_FILE": "/dev/null", "UV_CACHE_DIR": folder / "cache"}

    def _dali(self, major):
        codec = wheel(self.wheels, f"nvidia-nvimgcodec-cu{major}", "0.9", {CODEC: f"{major}"})
        files = {f"nvidia/dali/libdali{one}.so": "" for one in ("", "_core", "_operators")}
        files["nvidia/dali/__init__.py"] = f"__version__ = '2.4.0'\n__cuda_version__ = '{major}.0'"
        needs = [codec.name.partition("-")[0]]
        return wheel(self.wheels, f"nvidia-dali-cuda{major}0", "2.4.0", files, needs)

    def native(self, major=13, kernel="first", build=None, requires=(), project="daliforge"):
        text = self.manifest.replace("cuda13", f"cuda{major}")
        for separator in "-_":
            text = text.replace(f"daliforge{separator}ops", f"{project}{separator}ops")
        manifest, dali = json.loads(text), self.dalis[major]
        manifest |= {"major": major, "plugin": "plugin.so", "module": None}
        manifest["dali"] |= {"build_id": None, "git_sha": None}
        manifest["dali"] |= {"file": dali.name, "sha256": file_sha256(dali)}
        package = f"{project}_ops_cuda{major}"
        files = {f"{package}/manifest.json": json.dumps(manifest), f"{package}/plugin.so": kernel}
        needs = [f"nvidia-dali-cuda{major}0==2.4.0", f"{project}-ops==0.1.0", *requires]
        name = manifest["distribution"]
        return wheel(self.wheels, name, manifest["version"], files, needs, build)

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

    @property
    def kernel(self):
        return (self.packages / KERNEL).read_text()
