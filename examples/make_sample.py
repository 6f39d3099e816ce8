"""Make a short clip by zooming in on pictures, one after another: python examples/make_sample.py PICTURE... VIDEO

sample.mp4 comes from chelsea.png in scikit-image, a photograph that Stefan van der Walt released under CC0.
The demo's examples add coffee.png (Rachel Michetti, CC0) and rocket.jpg (SpaceX, public domain) from there.
"""

import sys
from itertools import product

import av
from PIL import Image

SIZE = (448, 300)
FRAME_RATE = 12
FRAME_COUNT = 48
FINAL_MARGIN = 0.08


def main(picture_paths: list[str], video_path: str) -> None:
    pictures = [Image.open(path).convert("RGB") for path in picture_paths]
    with av.open(video_path, "w") as container:
        stream = container.add_stream("libx264", rate=FRAME_RATE, options={"crf": "26"})
        stream.codec_context.width, stream.codec_context.height = SIZE
        for picture, index in product(pictures, range(FRAME_COUNT)):
            left, top = (side * FINAL_MARGIN * index / FRAME_COUNT for side in picture.size)
            view = picture.resize(SIZE, box=(left, top, picture.width - left, picture.height - top))
            container.mux(stream.encode(av.VideoFrame.from_image(view)))
        container.mux(stream.encode())


if __name__ == "__main__":
    main(sys.argv[1:-1], sys.argv[-1])
