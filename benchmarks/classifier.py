"""Size against agreement for an ImageNet classifier, beside ONNX Runtime's own quantizer.

    python -m benchmarks.classifier MODEL.onnx SAMPLES/ JUDGED/ [SIZE...]

Each folder holds photos of 224 x 224 pixels. Those in JUDGED are named after their class.
"""

import logging
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

import graphhalf

MEAN, STD = (123.675, 116.28, 103.53), (0.229, 0.224, 0.225)


def blobs(folder: Path):
    for photo in sorted(folder.glob("*.jpg")):
        blob = cv2.dnn.blobFromImage(cv2.imread(str(photo)), 1 / 255, (224, 224), MEAN, swapRB=True)
        yield blob / np.float32(STD)[:, None, None]


def classes(model: Path, folder: Path) -> np.ndarray:
    session = onnxruntime.InferenceSession(model)
    name = session.get_inputs()[0].name
    return np.array([session.run(None, {name: blob})[0].argmax() for blob in blobs(folder)])


def quantize(model: Path, output: Path, samples: Path, bits: int) -> None:
    """Static and per channel, as its guide advises for CNNs. Activations take 8 bits."""
    loaded = onnx.version_converter.convert_version(onnx.load(model), 21)
    loaded.ir_version = max(loaded.ir_version, 10)
    feeds = ({loaded.graph.input[0].name: blob} for blob in blobs(samples))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    kind = quantization.QuantType[f"QInt{bits}"]
    quantization.quantize_static(loaded, output, Reader(), per_channel=True, weight_type=kind)


def main() -> None:
    logging.disable(logging.WARNING)
    model, samples, judged = map(Path, sys.argv[1:4])
    labels = [int(photo.stem) for photo in sorted(judged.glob("*.jpg"))]
    before = classes(model, judged)
    photos = {"samples": samples, "scale": 1 / 255, "mean": MEAN, "std": STD, "swap_rb": True}

    def show(method: str, small: Path) -> None:
        after, size = classes(small, judged), small.stat().st_size / model.stat().st_size
        change = 100 * (np.mean(after == labels) - np.mean(before == labels))
        print(f"{method:28} {size:6.1%}  agreement {np.mean(after == before):6.1%}  {change:+.1f}")

    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "small.onnx")
        for bits in (8, 4):
            quantize(model, small, samples, bits)
            show(f"ONNX Runtime, {bits} bits", small)
        graphhalf.shrink(model, small, graphhalf.ShrinkOptions(dtype="uint8"))
        show("--dtype uint8", small)
        for size in sys.argv[4:]:
            graphhalf.shrink(model, small, graphhalf.ShrinkOptions(max_size=size, **photos))
            show(f"--max-size {size}", small)


if __name__ == "__main__":
    main()
