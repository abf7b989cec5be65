"""Real wheels relabelled as T-Head's, and ways to alter and to try an environment."""

import json
import shutil
import zipfile

from stand_in_hosts import ppu_smi, tool
from support import PYTHON_TAG

from daliforge.release.index.update import add_to_index
from daliforge.support.files import file_sha256
from daliforge.wheel.archive import write_wheel

OPERATOR = """
import numpy as np
from nvidia import dali
from daliforge_ops import fn

image = np.arange(4 * 6 * 3, dtype=np.uint8).reshape(4, 6, 3)

@dali.pipeline_def(batch_size=1, num_threads=1, device_id=None)
def pipeline():
    constant = dali.types.Constant(image, layout="HWC")
    return fn.augment(constant, hflip=1.0, dtype=dali.types.UINT8, layout="HWC")

built = pipeline()
built.build()
assert (np.array(built.run()[0][0]) == image[:, ::-1]).all()
"""


def site_packages(env):
    return next(env.root.glob("lib/python*/site-packages"))


def replace_file(path, old, new):
    """Edit a copy: uv's installed files are hard links into its cache."""
    content = path.read_bytes()
    assert old in content
    path.unlink()
    path.write_bytes(content.replace(old, new))


def ppu_host(folder):
    """Environment variables that make this machine look like a PPU host with CUDA 12."""
    tool(folder / "sdk/ppu-smi/bin/ppu-smi", ppu_smi("12.6"))
    return {"PPU_SDK": str(folder / "sdk")}


def ppu_indexes(folder, wheelhouse, nvidias_dali):
    """The URLs of our index, the vendor's, and one that has other bytes under the vendor's name."""
    dali = _with_local_version(nvidias_dali, "1.53.0", "ppu2.0.0", folder / "vendor")
    (native,) = wheelhouse.glob(f"*_cuda12-*+dali.1.53.0-{PYTHON_TAG}-*.whl")
    add_to_index([_for_ppu(native, dali, folder)], folder / "ours")
    (folder / "forged").mkdir()
    zipfile.ZipFile(folder / "forged" / dali.name, "w").close()
    return [(folder / name).as_uri() for name in ("ours/simple", "vendor", "forged")]


def _with_local_version(wheel, version, local, folder):
    """The dist-info is last in the archive, so only that is written anew."""

    def marked(text):
        return text.replace(f"-{version}", f"-{version}+{local}")

    folder.mkdir()
    path = folder / marked(wheel.name)
    shutil.copyfile(wheel, path)
    with zipfile.ZipFile(path, "a") as archive:
        start = min(one.header_offset for one in archive.filelist if ".dist-info/" in one.filename)
        tail = {one: archive.read(one) for one in archive.filelist if one.header_offset >= start}
        archive.filelist = [one for one in archive.filelist if one not in tail]
        archive.NameToInfo, archive.start_dir = {}, start
        for entry, content in tail.items():
            if ".dist-info/" in entry.filename:
                entry.filename = marked(entry.filename)
                line = f"\nVersion: {version}"
                content = marked(content.decode()).replace(line, f"{line}+{local}")
            archive.writestr(entry, content)
    return path


def _for_ppu(native, dali, folder):
    def renamed(text):
        return text.replace("ops_cuda12", "ops_ppu_cuda12").replace("ops-cuda12", "ops-ppu-cuda12")

    root = folder / "native"
    with zipfile.ZipFile(native) as archive:
        archive.extractall(root)
    own = sorted(path for path in root.iterdir() if path.suffix != ".libs")  # The RPATH names that.
    package, dist_info = (path.rename(root / renamed(path.name)) for path in own)
    lines = renamed((dist_info / "METADATA").read_text()).splitlines(True)
    (dist_info / "METADATA").write_text("".join(one for one in lines if "nvidia-dali" not in one))
    manifest = json.loads(renamed((package / "manifest.json").read_text()))
    manifest |= {"vendor": "ppu", "platform": "ppu-cuda12", "variant": f"ppu-{manifest['variant']}"}
    manifest["dali"] |= {"source": "vendor", "file": dali.name, "sha256": file_sha256(dali)}
    (package / "manifest.json").write_text(json.dumps(manifest))
    return write_wheel(root, folder / renamed(native.name))
