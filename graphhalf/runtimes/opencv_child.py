"""Runs a net in OpenCV, in a process of its own, since the importer can crash.

This file is executed as a script, perhaps by another Python, so it needs only cv2 and NumPy. It
works in the current folder: `request.json` and `inputs.npy` in, `reply.json` and `outputs.npy` out.
Each `.npy` file holds its arrays one after another.
"""

from __future__ import annotations

import json
from importlib import import_module
from pathlib import Path
from typing import Any


def run(request: dict[str, Any], reply: dict[str, Any]) -> None:
    """Runs every feed through one net, and notes in `reply` what the parent needs to know."""
    cv2: Any = import_module("cv2")  # untyped, since each release has other signatures
    np = import_module("numpy")

    reply["version"] = cv2.__version__
    Path("reply.json").write_text(json.dumps(reply))  # in case of a crash
    is_version_5 = int(cv2.__version__.split(".")[0]) >= 5
    if request["is_onnx"]:
        net = cv2.dnn.readNetFromONNX(request["model"])
        layers = {name: name for name in request["outputs"]}
    else:
        net = cv2.dnn.readNetFromTensorflow(request["model"], request["config"])
        layers = _find_layers(net, request["outputs"])
    reply["outputs"] = list(layers)
    if not request["is_inner"] and len(layers) < len(request["outputs"]):
        reply["missing"] = next(name for name in request["outputs"] if name not in layers)
        return
    if request["is_inner"] and not is_version_5:
        net.enableFusion(False)

    fetched = list(layers.values())
    if is_version_5:  # it gives all of a net's outputs at once, and no other layer
        extra = sorted({*fetched} - {*net.getUnconnectedOutLayersNames()})
        if extra and not request["is_onnx"]:
            files = request["model"], request["config"]
            net = cv2.dnn.readNetFromTensorflow(*files, extraOutputs=extra)
        fetched = list(dict.fromkeys([*net.getUnconnectedOutLayersNames(), *fetched]))

    with Path("inputs.npy").open("rb") as inputs, Path("outputs.npy").open("wb") as outputs:
        for number in range(request["feeds"]):
            for name in request["inputs"]:
                value = np.load(inputs)
                if not request["is_onnx"]:  # ONNX is fed the types that it declares
                    value = value.astype(np.float32)
                if value.ndim == 3 and hasattr(cv2, "Mat"):  # or its last axis is taken for colours
                    value = cv2.Mat(value, wrap_channels=False)
                net.setInput(value, name if len(request["inputs"]) > 1 else "")
            values = dict(zip(fetched, net.forward(fetched)))  # noqa: B905 - Python may be old
            # OpenCV gives None for a layer that it fused away, and for an empty result.
            if request["is_inner"] and not number:
                layers = {name: x for name, x in layers.items() if values[x] is not None}
                reply["outputs"] = list(layers)
            for layer in layers.values():
                np.save(outputs, np.empty(0) if values[layer] is None else values[layer])


def _find_layers(net: Any, wanted: dict[str, list[str]]) -> dict[str, str]:
    present = set(net.getLayerNames())
    found = {
        output: [name for name in names if name in present] for output, names in wanted.items()
    }
    return {output: names[0] for output, names in found.items() if names}


if __name__ == "__main__":
    answer: dict[str, Any] = {}
    try:
        run(json.loads(Path("request.json").read_text()), answer)
    except Exception as error:
        answer["error"] = str(error)
    Path("reply.json").write_text(json.dumps(answer))
