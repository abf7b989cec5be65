"""Start an operator project from the template."""

import json
import keyword
import re
import sys
from pathlib import Path

from daliforge.errors import UsageError
from daliforge.support.origin import toolkit_requirement
from daliforge.support.paths import require_writable

TEMPLATE = Path(__file__).parent / "templates" / "project"
# The name becomes a Python package, a folder of the project and a module of `nvidia.dali.fn`.
PACKAGES = "daliforge daliforge_ops nvidia numpy pip pytest setuptools test timm torch torchvision"
FOLDERS = "build bundle cpp dist index patches reports wheelhouse"
IN_DALI = """
    audio_decoder audio_resample batch_permutation bb_flip bbox_paste bbox_rotate box_encoder
    brightness brightness_contrast caffe2_reader caffe_reader cast cast_like cat clahe coco_reader
    coin_flip color_space_conversion color_twist constant contrast coord_flip coord_transform copy
    count cpu_ops crop crop_mirror_normalize debayer decoders dl_tensor_python_function dump_image
    element_extract equalize erase expand_dims experimental external_source fast_resize_crop_mirror
    file_reader filter flip full full_like gaussian_blur get_property gpu_ops grid_mask hidden hsv
    hue image_decoder image_decoder_crop image_decoder_random_crop image_decoder_slice io jitter
    jpeg_compression_distortion laplacian lookup_table mel_filter_bank mfcc mixed_ops multi_paste
    mxnet_reader nemo_asr_reader noise nonsilent_region normal_distribution normalize numba_function
    numpy_reader nvidia one_hot ones ones_like optical_flow optree pad paste peek_image_shape
    per_frame permute_batch plugin power_spectrum preemphasis_filter python_function
    python_op_factory random random_bbox_crop random_crop_generator random_resized_crop readers
    reductions register_cpu_op register_gpu_op reinterpret reshape resize resize_crop_mirror
    roi_random_crop rotate saturation segmentation sequence_reader sequence_rearrange shapes slice
    spectrogram sphere squeeze ssd_random_crop stack sys tensor_resize tfrecord_reader threading
    to_decibels torch_python_function transform_translation transforms transpose uniform
    video_reader video_reader_resize warnings warp_affine water weakref zeros zeros_like
"""
TAKEN = {
    "Python": {*keyword.kwlist, *sys.stdlib_module_names, *PACKAGES.split()},
    "a folder of the project": set(FOLDERS.split()),
    "DALI": set(IN_DALI.split()),
}


def create_project(folder: Path, name: str | None = None) -> str:
    """Write a project into `folder`, overwriting nothing. Returns its distribution name."""
    name = _distribution_name(folder.resolve().name if name is None else name)
    names = {"my-ops": name, "my_ops": name.replace("-", "_")}
    # A JSON string is a TOML string too.
    names['"daliforge"'] = json.dumps(toolkit_requirement(), ensure_ascii=False)

    def renamed(text: str) -> str:
        return re.sub(
            r'my[-_]ops|(?<=requires = \[)"daliforge"', lambda found: names[found[0]], text
        )

    files = {
        folder / renamed(_target(source)): renamed(source.read_text(encoding="utf-8"))
        for source in sorted(TEMPLATE.rglob("*"))
        if source.is_file() and "__pycache__" not in source.parts
    }
    # A fresh repository often has these two. The existing ones are kept.
    optional = (folder / "README.md", folder / ".gitignore")
    files = {path: text for path, text in files.items() if not (path in optional and path.exists())}
    _refuse_clashes(list(files))
    require_writable(folder.absolute(), "Choose another folder.")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return name


def _target(source: Path) -> str:
    path = source.relative_to(TEMPLATE).as_posix()
    return ".gitignore" if path == "gitignore" else path


def _distribution_name(text: str) -> str:
    name = re.sub(r"[-_. ]+", "-", text.lower()).strip("-")
    package = name.replace("-", "_")
    fix = "Choose another with --name, such as --name my-ops."
    if not re.fullmatch(r"[a-z][a-z0-9-]*", name):
        raise UsageError(
            f"{text!r} is not a valid project name: use ASCII letters, digits and dashes, and "
            "start with a letter.",
            fix,
        )
    for owner, names in TAKEN.items():
        if package in names:
            raise UsageError(f"The name {package!r} is taken by {owner}.", fix)
    return name


def _refuse_clashes(paths: list[Path]) -> None:
    folders = dict.fromkeys(parent for path in paths for parent in path.parents)
    clashes = [path for path in paths if path.exists() or path.is_symlink()]
    clashes += [folder for folder in folders if folder.exists() and not folder.is_dir()]
    if clashes:
        raise UsageError(
            f"{clashes[0]} exists already, so nothing was written.", "Choose an empty folder."
        )
