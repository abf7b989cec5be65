"""The JPEG decoder in a pipeline, with another decoder beside it for the files that it leaves."""

from __future__ import annotations

from typing import Any, NamedTuple

from ._operators import fn as _native

# Earlier releases of DALI run an operator even if a branch leaves it no samples.
FIRST_DALI = (1, 34)


class Prepared(NamedTuple):
    """The host's share of decoding. A file that is not `taken` counts as one gray pixel."""

    files: Any
    prepared: Any
    sizes: Any
    taken: Any

    def decode(self, device: str, **options: Any) -> tuple[Any, Any]:
        """The images and the flags of damaged files."""
        return _native.decode(self.prepared, prepared=True, device=device, **options)

    def fill_in(self, images: Any) -> Any:
        """Puts what DALI's decoder makes of the files that were not taken in their places."""
        from nvidia import dali

        branch = dali.fn._conditional
        others = with_dali(branch.split(self.files, predicate=self.taken)[1])
        ours = branch.split(images, predicate=self.taken)[0]
        others = others.gpu() if images.device == "gpu" else others
        return branch.merge(ours, others, predicate=self.taken)


def prepare(files: Any, max_pixels: Any) -> Prepared:
    prepared = Prepared(files, *_native.prepare(files, max_pixels=max_pixels))
    if not dali_can_branch():
        raise RuntimeError(
            "daliforge's decoder needs DALI 1.34 or later in a pipeline. "
            "Use DALI's own decoder with this release."
        )
    return prepared


def dali_can_branch() -> bool:
    from nvidia import dali

    return tuple(map(int, dali.__version__.split(".")[:2])) >= FIRST_DALI


def with_dali(files: Any, device: str = "cpu", **options: Any) -> Any:
    """DALI's decoder. Like Pillow, it is to ignore EXIF orientation."""
    from nvidia import dali

    # DALI 1's decoder never turns an image, and has no option for it.
    known = dali.backend.GetSchema("decoders__Image").GetArgumentNames()
    options["adjust_orientation"] = False
    options = {name: value for name, value in options.items() if name in known}
    return dali.fn.decoders.image(files, device=device, **options)
