"""Runs an ONNX model for each request in the OpenCV of this Python, without graphhalf.

A request is a model's bytes and its frames, which go in turn through one net.
"""

import pickle
import sys

import cv2
import numpy as np


def run(data, frames):
    net = cv2.dnn.readNetFromONNX(np.frombuffer(data, np.uint8))
    for values, dtype in frames:
        x = np.array(values, dtype)
        net.setInput(cv2.Mat(x, wrap_channels=False) if x.ndim == 3 else x)
        yield net.forward().tolist()


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with open(int(sys.argv[1]), "wb") as replies:  # noqa: PTH123
        while sys.stdin.buffer.peek():
            try:
                reply = list(run(*pickle.load(sys.stdin.buffer)))
            except cv2.error:
                reply = None
            pickle.dump(reply, replies)
            replies.flush()
