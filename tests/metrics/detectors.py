"""Small detectors with each usual head, whose scores can be spoiled."""

import numpy as np

from tests.graphs import noise
from tests.onnx.models import parsed

SIDE, STRIDES, CLASSES = 64, (8, 16, 32), 6
CELLS = np.float32([(x, y, s) for s in STRIDES for y in range(SIDE // s) for x in range(SIDE // s)])
PHOTOS = noise(24, 3, SIDE, SIDE, seed=9)

_PARTS = (
    "t = Slice(rows, n0, n4, last) z = Slice(rows, n4, end, last) p = Sigmoid(z) s = Mul(p, gain)"
)
_DECODED = f"{_PARTS} u = Sigmoid(t) v = Mul(u, spans) b = Add(v, origins)"
_SELECTED = f"""{_DECODED} c = MatMul(b, to_corners) by_class = Transpose<perm=[0,2,1]>(s)
    picks = NonMaxSuppression(c, by_class, most, overlap, least)
    anchor = Gather<axis=1>(picks, two) labels = Gather<axis=1>(picks, one)
    boxes = Gather<axis=1>(c, anchor) scores = GatherND(by_class, picks)"""
HEADS = {
    "YOLOX": ("float[1,84,11] y", f"{_PARTS} y = Concat<axis=2>(t, s)"),
    "YOLOv5": ("float[1,252,11] y", f"{_DECODED} y = Concat<axis=2>(b, s)"),
    "YOLOv8": (
        "float[1,10,84] y",
        f"{_DECODED} j = Concat<axis=2>(b, s) y = Transpose<perm=[0,2,1]>(j)",
    ),
    "two outputs": (
        "float[1,84,4] boxes, float[1,84,6] scores",
        f"{_DECODED} boxes = MatMul(b, to_corners) scores = Identity(s)",
    ),
    "own NMS": ("float[1,K,4] boxes, float[K] scores, int64[K] labels", _SELECTED),
    "own NMS, one table": (
        "float[1,K,6] y",
        f"""{_SELECTED} f = Cast<to=1>(labels) g = Reshape(f, column) h = Reshape(scores, column)
        y = Concat<axis=2>(boxes, h, g)""",
    ),
}


def detector(head, gain=1.0, shift=0.0, channels=32):
    """`gain` multiplies every score, and `shift` moves every box by that many pixels."""
    outputs, ending = HEADS[head]
    per_cell, has_objectness = 3 if head == "YOLOv5" else 1, head in ("YOLOX", "YOLOv5")
    width = 4 + has_objectness + CLASSES
    bias = np.float32([0] * 4 + ([-1] + [0] * CLASSES if has_objectness else [-3.5] * CLASSES))
    cells = np.concatenate([np.tile(CELLS[CELLS[:, 2] == s], (per_cell, 1)) for s in STRIDES])
    constants = {
        "first": noise(channels, 3, 8, 8) / 14,
        "bias": np.tile(bias, per_cell),
        "gain": np.float32(gain),
        "spans": cells[:, 2:] * np.float32([1, 1, 2, 2]),
        "origins": np.c_[cells[:, :2] * cells[:, 2:] + shift, cells[:, 2:], cells[:, 2:]],
        "to_corners": np.float32(
            [[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]
        ),
        "split": [1, per_cell, width, -1],
        "flat": [1, -1, width],
        "column": [1, -1, 1],
        **{"n0": [0], "n4": [4], "end": [99], "last": [2], "one": 1, "two": 2, "most": [20]},
        **{"overlap": np.float32([0.45]), "least": np.float32([0.25])},
    }
    body = "features = Conv<kernel_shape=[8,8], strides=[8,8]>(x, first)"
    for level, stride in enumerate(STRIDES):
        size = stride // 8
        constants[f"k{level}"] = noise(per_cell * width, channels, size, size, seed=level)
        constants[f"k{level}"] /= size * (channels / 2) ** 0.5
        constants[f"k{level}"].reshape(per_cell, width, -1)[:, :4] /= 3
        body += f""" o{level} = Conv<kernel_shape=[{size},{size}], strides=[{size},{size}]>
            (features, k{level}, bias) q{level} = Reshape(o{level}, split)
            w{level} = Transpose<perm=[0,1,3,2]>(q{level}) r{level} = Reshape(w{level}, flat)"""
    body += f" rows = Concat<axis=1>(r0, r1, r2) {ending}"
    words = set(body.translate(str.maketrans("(),", "   ")).split())
    used = {name: value for name, value in constants.items() if name in words}
    return parsed(f"(float[1,3,{SIDE},{SIDE}] x) => ({outputs}) {{ {body} }}", **used)
