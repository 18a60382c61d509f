"""Rules for the ops that compute with numbers."""

import string
from functools import partial, reduce

import numpy as np
from onnx import TensorProto

from graphhalf.export.ops.node import InexactError, Node, is_size

_WHOLE_IN_FLOAT32 = 2**24


def truncated_remainder(node: Node) -> str:
    """Converts a remainder that has the sign of the dividend."""
    a, b = node.inputs
    if node.dtype(a).kind == "f":
        return node.add("Mod", a, b, fmod=1)
    return node.add("Sub", a, node.add("Mul", node.add("Div", a, b), b))


def floored_remainder(node: Node) -> str | None:
    """Converts a remainder that has the sign of the divisor."""
    if all(is_size(node.graph, value) for value in node.inputs):
        return None
    a, b = node.inputs
    if node.dtype(a).kind != "f":
        return node.add("Mod", a, b)
    rest = truncated_remainder(node)
    return node.add("Where", _has_other_sign(node, rest, b), node.add("Add", rest, b), rest)


def floored_quotient(node: Node) -> str | None:
    """Converts a division that rounds down. ONNX rounds a quotient of integers towards zero."""
    a, b = node.inputs
    if node.dtype(a).kind != "i" or all(is_size(node.graph, value) for value in node.inputs):
        return None
    return _divide_down(node, a, b)


def _divide_down(node: Node, a: str, b: str) -> str:
    quotient = node.add("Div", a, b)
    rest = node.add("Sub", a, node.add("Mul", quotient, b))
    return node.add("Sub", quotient, node.cast(_has_other_sign(node, rest, b), node.dtype(a)))


def _has_other_sign(node: Node, rest: str, divisor: str) -> str:
    signs = node.add("Mul", node.add("Sign", rest), node.add("Sign", divisor))
    return node.add("Less", signs, node.number(0, like=divisor))


def truncated_quotient(node: Node) -> str | None:
    """Converts a division that rounds towards zero, which tf2onnx does only for integers."""
    if node.dtype(node.inputs[0]).kind != "f":
        return None
    quotient = node.add("Div", *node.inputs)
    is_negative = node.add("Less", quotient, node.number(0, like=quotient))
    return node.add("Where", is_negative, node.add("Ceil", quotient), node.add("Floor", quotient))


def shift(node: Node) -> str:
    """Converts a shift of bits. TensorFlow limits the distance, and keeps the sign."""
    dtype = node.dtype(node.inputs[0])
    if dtype.itemsize > 4:
        raise InexactError("it shifts 64-bit numbers")
    data, distance = (node.cast(value, np.int64) for value in node.inputs)
    factor = node.add("Pow", 2, node.add("Clip", distance, 0, 8 * dtype.itemsize - 1))
    if node.op == "LeftShift":
        return node.cast(node.add("Mul", data, factor), dtype)
    return node.cast(_divide_down(node, data, factor), dtype)


def comparison(node: Node) -> str | None:
    """Converts Greater and Less. tf2onnx compares integers as float32, which rounds large ones."""
    if node.dtype(node.inputs[0]).kind == "f" or node.dtype(node.inputs[0]).itemsize < 4:
        return None
    for values in map(node.constant, node.inputs):
        if values is not None and (np.abs(values.astype(float)) < _WHOLE_IN_FLOAT32).all():
            return None
    if node.dtype(node.inputs[0]).kind == "u":
        return node.add(node.op, *node.inputs)
    # Both are cast, because a loop's counter is declared as int32 and later becomes int64.
    return node.add(node.op, *(node.add("Cast", x, to=TensorProto.INT64) for x in node.inputs))


def selection(node: Node) -> None:
    """Asks tf2onnx for a Where. Its sum of two products is NaN if the side left out is infinite."""
    if node.dtype(node.outputs[0]).kind == "f":
        node.raw.set_attr("handles_nan", True)


def rounding(node: Node) -> str | None:
    """Converts Round, which ONNX has only for floats."""
    return None if node.dtype(node.inputs[0]).kind == "f" else node.inputs[0]


def sum_of_all(node: Node) -> str | None:
    """Converts AddN. ONNX's Sum takes only floats."""
    if node.dtype(node.inputs[0]).kind == "f":
        return None
    return reduce(partial(node.add, "Add"), node.inputs)


def clip(node: Node) -> str | None:
    """Converts ClipByValue. ONNX's Clip takes only scalars, and prefers the upper limit."""
    data, low, high = node.inputs
    least, most = node.constant(low), node.constant(high)
    if least is not None and most is not None and least.ndim == most.ndim == 0 and least <= most:
        return None
    return node.add("Max", node.add("Min", data, high), low)


def angle(node: Node) -> str:
    """Converts Atan2, also on the axes and for zeros of either sign."""
    y, x = node.inputs
    zero, pi = node.number(0, like=x), node.number(np.pi, like=x)

    def has_minus(value: str) -> str:
        return node.add("Less", node.add("Min", value, node.add("Reciprocal", value)), zero)

    rise, run = node.add("Abs", y), node.add("Abs", x)
    slope = node.add("Div", rise, run)
    slope = node.add("Where", node.add("Equal", rise, run), node.add("Sign", rise), slope)
    acute = node.add("Atan", slope)
    upper = node.add("Where", has_minus(x), node.add("Sub", pi, acute), acute)
    sign = node.add("Where", has_minus(y), node.number(-1, like=x), node.number(1, like=x))
    return node.add("Mul", upper, sign)


def reduction(node: Node) -> str | None:
    """Converts a reduction. Without axes, TensorFlow reduces nothing and ONNX everything."""
    axes = node.constant(node.inputs[1])
    return node.inputs[0] if axes is not None and not axes.size else None


def matrix_product(node: Node) -> None:
    """Checks a product of matrices. tf2onnx does not transpose an operand of unknown rank."""
    flags = ("transpose_a", "adj_x"), ("transpose_b", "adj_y")
    for value, names in zip(node.inputs, flags, strict=True):
        if any(map(node.attr, names)):
            if node.op == "MatMul" and node.graph.get_shape(value) is None:
                node.graph.set_shape(value, [-1, -1])
            node.shape(value)


def einsum(node: Node) -> None:
    """Gives capital indices letters of their own, because tf2onnx puts them in lower case."""
    equation = node.attr("equation")
    capitals = sorted({letter for letter in equation if letter.isupper()})
    if any(letter.lower() in equation for letter in capitals):
        free = [letter for letter in string.ascii_lowercase if letter not in equation]
        letters = str.maketrans("".join(capitals), "".join(free[: len(capitals)]))
        node.raw.set_attr("equation", equation.translate(letters))


def cast(node: Node) -> None:
    """Refuses the Cast that cuts off a float's last bits, because ONNX always rounds."""
    source, target = node.graph.get_dtype(node.inputs[0]), node.graph.get_dtype(node.outputs[0])
    if node.attr("Truncate") and source != target:
        raise InexactError("it truncates floats")


def as_string(node: Node) -> None:
    """Refuses all but plain integers, because ONNX does not say how numbers are formatted."""
    if node.dtype(node.inputs[0]).kind not in "iu" or node.attr("width", -1) > 0:
        raise InexactError("it formats numbers other than plain integers")


def random_numbers(node: Node) -> list[str]:
    """Converts a random op without a seed. tf2onnx would give all of them the same numbers."""
    zeros = node.add("ConstantOfShape", node.cast(node.inputs[0], np.int64))
    if node.op != "RandomUniformInt":
        op = "RandomUniformLike" if node.op == "RandomUniform" else "RandomNormalLike"
        return [node.add(op, zeros, dtype=node.graph.get_dtype(node.outputs[0]))]
    low, high = node.inputs[1:]
    span = node.cast(node.add("Sub", high, low), np.float64)
    fractions = node.add("RandomUniformLike", node.cast(zeros, np.float64))
    steps = node.cast(node.add("Mul", fractions, span), node.dtype(low))
    return [node.add("Add", steps, low)]


def multinomial(node: Node) -> None:
    """Removes the seed, which tf2onnx would make the same for all nodes."""
    node.raw.attr.pop("seed", None)


def fake_quantization(node: Node) -> str | None:
    """Converts a rounding to levels, whose range TensorFlow moves so that zero is one of them."""
    limits = [node.constant(value) for value in node.inputs[1:]]
    if any(limit is None for limit in limits):
        raise InexactError("its range is not constant")
    low, high = np.array(limits or [node.attr("min"), node.attr("max")], np.float32)
    if low == high == 0:
        raise InexactError("its range is empty")
    first, last = int(node.attr("narrow_range")), 2 ** node.attr("num_bits") - 1
    step = (high - low) / np.float32(last - first)
    zero = int(np.clip(np.floor(float(np.float32(first) - low / step) + 0.5), first, last))
    usual_zero = -np.around(float(low) / ((float(high) - float(low)) / last))
    if (first, last, zero) == (0, 255, usual_zero):
        return None
    low, high = (np.array(np.float32(level - zero) * step) for level in (first, last))
    levels = node.add("Div", node.add("Clip", node.inputs[0], low, high), np.array(step))
    levels = node.add("Floor", node.add("Add", levels, np.array(0.5, np.float32)))
    return node.add("Mul", levels, np.array(step))


def sparse_cross_entropy(node: Node) -> str:
    """Converts the loss for class numbers. tf2onnx's is infinite for a very unlikely class."""
    logits, labels = node.inputs
    columns = node.add("Unsqueeze", node.cast(labels, np.int64), [1])
    chosen = node.add("GatherElements", node.add("LogSoftmax", logits), columns, axis=1)
    return node.add("Neg", node.add("Squeeze", chosen, [1]))


def cumulative_product(node: Node) -> None:
    """Counts the axis of Cumprod from the front, as tf2onnx assumes."""
    if (axis := node.constant(node.inputs[1])) is not None and axis < 0:
        node.set_input(1, int(axis) + len(node.shape(node.inputs[0])))


def number_range(node: Node) -> str | None:
    """Converts a Range of floats. ONNX Runtime adds up the steps, and their errors with them."""
    start, _, step = node.inputs
    if node.dtype(start).kind != "f":
        return None
    counts = node.add("Range", 0, node.add("Size", node.add("Range", *node.inputs)), 1)
    return node.add("Add", start, node.add("Mul", node.cast(counts, node.dtype(start)), step))
