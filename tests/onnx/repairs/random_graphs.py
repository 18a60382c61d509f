"""Small random graphs of the ops that the repairs rewrite, with random attributes and neighbors."""

import random

import numpy as np
from onnx import helper, numpy_helper

_END = 2**63 - 1


class RandomGraph:
    """A chain of blocks on an image of four channels."""

    def __init__(self, seed):
        self.random, self._values = random.Random(seed), np.random.default_rng(seed)
        self.pick = self.random.choice
        self.opset = self.pick([11, 13, 17, 18, 19])
        self.nodes, self.initializers = [], []

    def model(self, blocks=4):
        """Returns the model, which ONNX Runtime refuses if the drawn sizes do not fit."""
        sizes = [self.pick([1, 2, "n", "n"]), 4, self.pick([1, 5, 6, "h"]), self.pick([4, 7])]
        x = "x"
        for _ in range(blocks):
            x = self.pick(BLOCKS)(self, x)
        ends = [
            helper.make_tensor_value_info(*each) for each in (("x", 1, sizes), (x, 1, [None] * 4))
        ]
        graph = helper.make_graph(self.nodes, "random", ends[:1], ends[1:], self.initializers)
        opsets, producer = [helper.make_opsetid("", self.opset)], self.pick(["pytorch", "other"])
        return helper.make_model(graph, opset_imports=opsets, ir_version=9, producer_name=producer)

    def op(self, op, *inputs, **settings):
        """Adds a node. A list or an int is an int64 constant, and a float a float32 constant."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, names, [f"v{len(self.nodes)}"], **settings))
        return self.nodes[-1].output[0]

    def with_axes(self, op, x, axes, **settings):
        """Adds a node whose axes are an attribute in older opsets, and an input in newer ones."""
        since = 18 if op.startswith("Reduce") and op != "ReduceSum" else 13
        if self.opset < since:
            return self.op(op, x, axes=axes, **settings)
        return self.op(op, x, axes, **settings)

    def weight(self, *shape):
        return (self._values.normal(size=shape) / 2).astype(np.float32)

    def numbers(self, count, low, high):
        return [self.random.randint(low, high) for _ in range(count)]

    def size(self, x, axis):
        return self.op("Gather", self.op("Shape", x), [axis])

    def _constant(self, values):
        values = np.asarray(values)
        values = values.astype(np.float32) if values.dtype.kind == "f" else values
        self.initializers.append(numpy_helper.from_array(values, f"c{len(self.initializers)}"))
        return self.initializers[-1].name


def _padding(g, most=2):
    modes = [{"auto_pad": mode} for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")]
    return g.pick([*modes, *({"pads": g.numbers(4, 0, most)} for _ in range(5))])


def _convolution(g, x):
    groups, window = g.pick([1, 4]), g.pick([[1, 1], [3, 3], [3, 3], [2, 3]])
    settings = _padding(g) | {"group": groups, "strides": g.numbers(2, 1, 2)}
    if "pads" in settings:
        settings["dilations"] = g.pick([[1, 1], [1, 1], [2, 1]])
    op = g.pick(["Conv", "Conv", "ConvTranspose"])
    return g.op(op, x, g.weight(4, 4 // groups, *window), g.weight(4), **settings)


def _pooling(g, x):
    op, settings = g.pick(["AveragePool", "MaxPool"]), _padding(g, 1)
    settings |= {"kernel_shape": g.numbers(2, 2, 3), "strides": g.numbers(2, 1, 3)}
    if "pads" in settings:
        settings["ceil_mode"] = g.pick([0, 1])
        if g.opset >= 19:
            settings["dilations"] = g.numbers(2, 1, 2)
    if op == "AveragePool":
        settings["count_include_pad"] = g.pick([0, 1])
    return g.op(op, x, **settings)


def _resize(g, x):
    coordinates = g.pick(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"])
    settings = {
        "mode": g.pick(["nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": coordinates,
        "nearest_mode": g.pick(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    }
    empty = "" if g.opset >= 13 else np.zeros(0)
    if g.pick([True, False]):
        scales = [1.0, 1, *(g.pick([0.6, 1, 1.5, 2, 3]) for _ in range(2))]
        return g.op("Resize", x, empty, scales, **settings)
    sizes = g.op("Concat", g.size(x, 0), [4, *g.numbers(2, 1, 11)], axis=0)
    return g.op("Resize", x, empty, empty, sizes, **settings)


def _pad(g, x):
    top, left, bottom, right = g.numbers(4, -1, 2)
    mode = g.pick(["constant", "edge"])
    return g.op("Pad", x, [0, 0, top, left, 0, 0, bottom, right], mode=mode)


def _slice(g, x):
    start, stop, step = g.pick([(-1, -_END, -1), (9, 0, -2), (1, _END, 1), (0, -1, 2)])
    return g.op("Slice", x, [start], [stop], [g.pick([2, 3, -1])], [step])


def _as_sequence(g, x):
    rows = g.op("Mul", g.size(x, 2), g.size(x, 3))
    flat = g.op("Reshape", x, g.op("Concat", g.size(x, 0), [4], g.pick([rows, [-1]]), axis=0))
    lifted = g.with_axes("Unsqueeze", flat, [3, 1])
    flat = g.op("Softmax", g.with_axes("Squeeze", lifted, [1, 3]), axis=g.pick([1, 2]))
    return g.op("Reshape", flat, g.op("Shape", x))


def _token(g, x):
    target = g.op("Concat", g.size(x, 0), [4], g.size(x, 2), [1], axis=0)
    return g.op("Concat", g.op("Expand", g.weight(1, 4, 1, 1), target), x, axis=-1)


def _gate(g, x):
    op = g.pick(["ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare", "ReduceMax"])
    reduced = g.with_axes(op, x, g.pick([[1], [2], [2, 3], [1, 2, 3], [-1]]))
    gate = g.op("HardSigmoid", reduced, alpha=1 / 6, beta=0.5)
    return g.op(g.pick(["Add", "Mul"]), *g.random.sample([gate, x], 2))


def _activation(g, x):
    large = g.op("Mul", x, g.pick([1.0, 100.0]))
    return g.pick(
        [
            lambda: g.op("Tanh", large),
            lambda: g.op("Mul", g.op("Tanh", g.op("Softplus", large)), x),
            lambda: g.op("Mul", g.op("Softplus", large), 0.01),
            lambda: g.op("PRelu", x, g.weight(4, 1, 1)),
        ]
    )()


def _batch_norm(g, x):
    return g.op("BatchNormalization", x, *(abs(g.weight(4)) + 0.5 for _ in range(4)))


def _mask(g, x):
    """Its limits are on a fresh input, where rounding cannot flip a comparison."""
    level = g.with_axes("ReduceMean", "x", [2, 3])
    low = g.op("Less", level, 0.3)
    both = g.op(g.pick(["And", "Or", "Xor"]), g.op("Not", low), g.weight(4, 1, 1) > 0)
    return g.op("Where", both, x, -1.0)


def _rearrangement(g, x):
    if g.pick([True, False]):
        return g.op("Tile", x, [1, 1, *g.numbers(2, 1, 2)])
    wide = g.op("Concat", x, g.op("Neg", x), g.op("Abs", x), x, axis=1)
    return g.op("DepthToSpace", wide, blocksize=2, mode=g.pick(["DCR", "CRD"]))


BLOCKS = (
    *(_convolution, _convolution, _pooling, _pooling, _resize, _resize, _pad, _slice),
    *(_as_sequence, _token, _gate, _activation, _batch_norm, _mask, _rearrangement),
)
