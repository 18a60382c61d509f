"""Runs a net in OpenCV, in a process of its own, since the importer can crash.

This file is executed as a script, perhaps by another Python, so it needs only cv2 and NumPy. It
works in the current folder: `request.json` and `inputs.npz` in, `reply.json` and `outputs.npz` out.
"""

from __future__ import annotations

import json
from importlib import import_module
from pathlib import Path
from typing import Any


def run(request: dict[str, Any], reply: dict[str, Any]) -> None:
    cv2: Any = import_module("cv2")  # untyped, since each release has other signatures
    np = import_module("numpy")

    reply["version"] = cv2.__version__
    is_version_5 = int(cv2.__version__.split(".")[0]) >= 5
    if request["is_onnx"]:
        net = cv2.dnn.readNetFromONNX(request["model"])
        layers = {name: name for name in request["outputs"]}
    else:
        net = cv2.dnn.readNetFromTensorflow(request["model"], request["config"])
        layers = _find_layers(net, request["outputs"])
    reply["outputs"] = list(layers)

    fetched = list(layers.values())
    if is_version_5:  # it gives all of a net's outputs at once, and no other layer
        extra = sorted({*fetched} - {*net.getUnconnectedOutLayersNames()})
        if extra and not request["is_onnx"]:
            files = request["model"], request["config"]
            net = cv2.dnn.readNetFromTensorflow(*files, extraOutputs=extra)
        fetched = list(dict.fromkeys([*net.getUnconnectedOutLayersNames(), *fetched]))

    takes_integers = request["is_onnx"] and is_version_5
    inputs, outputs = np.load("inputs.npz"), {}
    for feed in range(request["feeds"]):
        for index, name in enumerate(request["inputs"]):
            value = inputs[f"{feed}_{index}"]
            if not takes_integers or value.dtype.kind == "f":
                value = value.astype(np.float32)
            net.setInput(value, name if len(request["inputs"]) > 1 else "")
        values = net.forward(fetched)
        for index, layer in enumerate(layers.values()):
            # A copy, since the next run reuses the buffer.
            outputs[f"{feed}_{index}"] = values[fetched.index(layer)].copy()
    np.savez("outputs.npz", **outputs)


def _find_layers(net: Any, wanted: dict[str, list[str]]) -> dict[str, str]:
    present, layers = set(net.getLayerNames()), {}
    for output, candidates in wanted.items():
        found = [name for name in candidates if name in present]
        if not found:
            raise ValueError(f"its net has no layer for {output}; choose others with --outputs")
        layers[output] = found[0]
    return layers


if __name__ == "__main__":
    answer: dict[str, Any] = {}
    try:
        run(json.loads(Path("request.json").read_text()), answer)
    except Exception as error:
        answer["error"] = str(error)
    Path("reply.json").write_text(json.dumps(answer))
