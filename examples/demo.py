"""Shrinks the digit classifier in testdata/, and measures its accuracy in OpenCV."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

import graphhalf

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
BLOBS = cv2.dnn.blobFromImages(list(np.load(TESTDATA / "digits_images.npy")))
LABELS = np.load(TESTDATA / "digits_labels.npy")
SAMPLES = 100  # a size budget sees these digits, and accuracy is measured on the others


def accuracy(model: Path, text_graph: str | None = None) -> float:
    net = cv2.dnn.readNet(str(model), text_graph or "")
    net.setInput(BLOBS[SAMPLES:])
    return float(np.mean(net.forward().argmax(axis=1) == LABELS[SAMPLES:]))


def show(label: str, model: Path, text_graph: str | None = None) -> None:
    print(
        f"  {label:16} {model.stat().st_size:7,} bytes  accuracy {accuracy(model, text_graph):.1%}"
    )


def main() -> None:
    original = TESTDATA / "digits_cnn.pb"
    print(f"{original.name} in OpenCV {cv2.__version__}, on digits that it was not trained on")
    show("float32", original)
    with tempfile.TemporaryDirectory() as folder:
        for dtype in ("float16", "uint8"):
            small = Path(folder, f"digits_{dtype}.pb")
            result = graphhalf.shrink(original, small, graphhalf.ShrinkOptions(dtype=dtype))
            show(dtype, small, result.text_graph)
        options = graphhalf.ShrinkOptions(max_size="12.5%", samples=BLOBS[:SAMPLES], slim=True)
        graphhalf.shrink(
            original.with_suffix(".onnx"), small := Path(folder, "small.onnx"), options
        )
        show("--max-size 12.5%", small)


if __name__ == "__main__":
    main()
