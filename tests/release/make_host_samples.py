"""Write the JPEG and the video that the shim's test_host_dali.py decodes. Needs av and Pillow."""

import runpy
from pathlib import Path

import av
from PIL import Image

TESTS = Path(__file__).parents[2] / "python" / "daliforge_ops" / "tests"


def main():
    test = runpy.run_path(str(TESTS / "test_host_dali.py"))
    Image.fromarray(test["picture"]()).save(test["JPEG"], quality=95, subsampling=0)
    with av.open(str(test["VIDEO"]), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"bf": "0", "g": "4", "qp": "8"})
        stream.height, stream.width, _ = test["frame"](0).shape
        stream.pix_fmt = "yuv420p"
        for number in range(16):
            frame = av.VideoFrame.from_ndarray(test["frame"](number), format="rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


if __name__ == "__main__":
    main()
