"""Shrinks the digit classifier in testdata/, and measures its accuracy in OpenCV."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

import graphhalf

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"


def accuracy(model: Path, text_graph: str | None = None) -> float:
    net = cv2.dnn.readNetFromTensorflow(str(model), text_graph or "")
    net.setInput(cv2.dnn.blobFromImages(list(np.load(TESTDATA / "digits_images.npy"))))
    return float(np.mean(net.forward().argmax(axis=1) == np.load(TESTDATA / "digits_labels.npy")))


def main() -> None:
    original = TESTDATA / "digits_cnn.pb"
    print(f"{original.name} in OpenCV {cv2.__version__}, on digits that it was not trained on")
    print(f"  float32  {original.stat().st_size:7,} bytes  accuracy {accuracy(original):.1%}")
    with tempfile.TemporaryDirectory() as folder:
        for dtype in ("float16", "uint8"):
            small = Path(folder, f"digits_{dtype}.pb")
            result = graphhalf.shrink(original, small, graphhalf.ShrinkOptions(dtype=dtype))
            score = accuracy(small, result.text_graph)
            print(f"  {dtype:7}  {result.bytes_after:7,} bytes  accuracy {score:.1%}")


if __name__ == "__main__":
    main()
