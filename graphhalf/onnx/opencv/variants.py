"""Naming the form of each ONNX node: all that decides whether OpenCV computes it rightly.

A name that `table.py` lacks is unknown, so each odd case only has to change the name.
"""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.shapes import is_map_of, sizes_of

_ELEMENTWISE = ("Add", "Div", "Max", "Min", "Mul", "Pow", "PRelu", "Sub", "Sum")
_MOVING_VALUES = ("Cast", "Expand", "Identity", "Reshape", "Unsqueeze")
_REDUCTIONS = ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "ReduceSumSquare")


class StaticValues:
    """Which values OpenCV knows as it reads the file."""

    def __init__(self, graph: ir.Graph, has_open_sizes: bool) -> None:
        self.has_open_sizes = has_open_sizes
        self.constants: set[ir.Value] = set(graph.initializers.values())
        self.sizes: set[ir.Value] = set()
        """Those computed from a Shape."""
        self.guessed: set[ir.Value] = set()
        """Those whose shapes OpenCV 4 gets wrong, since they come from open sizes."""
        for node in graph:
            inputs = set(filter(None, node.inputs))
            is_open = node.op_type == "Reshape" and None in sizes_of(node.inputs[0])
            if has_open_sizes and (is_open or "Global" in node.op_type or inputs & self.guessed):
                self.guessed.update(node.outputs)
            if node.op_type == "Shape" or (inputs & self.sizes and inputs <= self.constants):
                self.sizes.update(node.outputs)
            if node.op_type == "Shape" or (
                inputs <= self.constants and "Random" not in node.op_type
            ):
                self.constants.update(node.outputs)


def variant_of(node: ir.Node, static: StaticValues) -> str:
    op, inputs = node.op_type, list(filter(None, node.inputs))
    if node.domain not in ("", "ai.onnx") or op in ("If", "Loop", "Scan"):
        return op
    opened = " with open sizes" if static.has_open_sizes else ""
    if node.outputs[0] in static.sizes:
        return f"{op} of sizes{opened}"
    if node.outputs[0] in static.constants:
        return f"{op} of constants{_oddity(node, opened)}"
    if any(value.shape is None for value in inputs):
        return f"{op} on a tensor of unknown shape"
    if static.guessed.intersection(inputs) and op in (*_VARIANTS, *_ELEMENTWISE):
        return f"{op} after a Reshape or a global pooling of open sizes"
    if op in _ELEMENTWISE:
        return _elementwise(node, static)
    data = [value for value in inputs if value not in static.constants]
    if data != inputs[:1] and op not in ("Concat", "MatMul"):
        return f"{op} with an operand that is computed"
    try:
        return _VARIANTS[op](node, static) if op in _VARIANTS else op
    except (LookupError, TypeError, ValueError):
        return f"{op} with inputs of an unusual kind"


def _oddity(node: ir.Node, opened: str) -> str:
    """What sets a computation on constants apart from those that unpack a kernel."""
    result, last = node.outputs[0], node.inputs[-1] if node.inputs else None
    if node.op_type == "Reshape" and last and (target := ir.convenience.get_const_tensor(last)):
        return opened if -1 in target.numpy() else ""  # OpenCV 4 then cannot work that size out
    is_plain = result.dtype == ir.DataType.FLOAT and len(sizes_of(result)) > 1
    if node.op_type == "Slice":
        is_plain = is_plain and len(sizes_of(result)) == 2 and len(node.inputs) < 5
    return (
        ""
        if is_plain or node.op_type not in ("Add", "Floor", "Slice", "Sub")
        else " other than kernels"
    )


def _integers(node: ir.Node, name: str, position: int) -> list[int]:
    """An attribute in older opsets, and an input in newer ones."""
    if name in node.attributes:
        return list(node.attributes[name].as_ints())
    value = node.inputs[position] if position < len(node.inputs) else None
    if value is None:
        return []
    if (tensor := ir.convenience.get_const_tensor(value)) is None:
        raise ValueError("it is computed")
    return [int(number) for number in np.ravel(tensor.numpy())]


def _on_rank(node: ir.Node, static: StaticValues) -> str:
    return f"{node.op_type} on rank {len(sizes_of(node.inputs[0]))}"


def _elementwise(node: ir.Node, static: StaticValues) -> str:
    operands = list(filter(None, node.inputs))
    data, whole = [x for x in operands if x not in static.constants], sizes_of(node.outputs[0])
    if len(data) == len(operands):
        is_broadcast = any(sizes_of(x) != whole and 1 in sizes_of(x)[1:] for x in data)
        if {len(sizes_of(x)) for x in data} != {len(whole)}:
            return f"{node.op_type} of tensors of several ranks"
        is_map = any(is_map_of(sizes_of(x), whole) for x in data)
        if is_map:
            return f"{node.op_type} with a map of one channel"
        return f"{node.op_type} {'with broadcasting' if is_broadcast else 'of tensors'}"
    constant = next(x for x in operands if x in static.constants)
    kind = "one value" if set(sizes_of(constant)) <= {1} else "a constant"
    kind += " that is broadcast" if sizes_of(data[0]) != whole and None not in whole else ""
    return f"{node.op_type} with {kind}" + (" first" if constant is operands[0] else "")


def _window(node: ir.Node, static: StaticValues) -> str:
    attributes, is_convolution = node.attributes, node.op_type == "Conv"
    pads, mode = attributes.get_ints("pads", ()), attributes.get_string("auto_pad", "NOTSET")
    window = attributes.get_ints("kernel_shape", ()) or sizes_of(node.inputs[1])[2:]
    rates = attributes.get_ints("dilations", ()) or [1] * len(window)
    reaches = [((length or 1) - 1) * rate for length, rate in zip(window, rates, strict=True)] * 2
    is_automatic = mode not in ("NOTSET", "VALID")
    traits = {
        mode: is_automatic,
        "uneven pads": pads[: len(window)] != pads[len(window) :] and not is_convolution,
        "pads beyond its window": any(
            not 0 <= pad <= reach for pad, reach in zip(pads, reaches, strict=False)
        ),
        "dilations": max(rates) > 1 and (is_automatic or not is_convolution),
        "groups": (attributes.get_int("group") or 1) > 1 and not is_convolution,
        "no kernel_shape": "kernel_shape" not in attributes,
        "ceil_mode": attributes.get_int("ceil_mode"),
        "count_include_pad": attributes.get_int("count_include_pad"),
        "output_shape": "output_shape" in attributes,
        "output_padding": any(attributes.get_ints("output_padding", ())),
        "indices": len(node.outputs) > 1,
    }
    return _on_rank(node, static) + "".join(f" with {name}" for name in traits if traits[name])


def _product(node: ir.Node, static: StaticValues) -> str:
    left, right = node.inputs[:2]
    if left in static.constants or node.attributes.get_int("transA"):
        return f"{node.op_type} with a constant or transposed first operand"
    other = "a kernel" if right in static.constants else "a tensor"
    return f"{_on_rank(node, static)} with {other} of rank {len(sizes_of(right))}"


def _along_axes(node: ir.Node, static: StaticValues) -> str:
    rank, axis = len(sizes_of(node.inputs[0])), node.attributes.get_int("axis")
    axes = _integers(node, "axes", 1) if axis is None else [axis]
    has_batch = not axes or 0 in [each % rank for each in axes]
    return _on_rank(node, static) + (" along the first axis" if has_batch else "")


def _softmax(node: ir.Node, static: StaticValues) -> str:
    rank, variant = len(sizes_of(node.inputs[0])), node.op_type
    has_one_axis = node.graph is not None and node.graph.opset_imports[""] >= 13
    if node.attributes.get_int("axis", -1 if has_one_axis else 1) % rank != rank - 1:
        variant += " along an inner axis" if has_one_axis else " over several axes"
    return variant + ("" if "axis" in node.attributes or rank == 2 else " by default")


def _concat(node: ir.Node, static: StaticValues) -> str:
    if (node.attributes.get_int("axis") or 0) < 0:
        return "Concat with an axis that is counted from the end"
    has_constant = static.constants.intersection(node.inputs)
    return _along_axes(node, static) + (" with a constant" if has_constant else "")


def _slice(node: ir.Node, static: StaticValues) -> str:
    variant = "Slice"
    if steps := set(_integers(node, "steps", 4)) - {1}:
        variant += " backwards" if min(steps) < 0 else " with steps"
    return variant + (" with open sizes" if static.has_open_sizes else "")


def _gather(node: ir.Node, static: StaticValues) -> str:
    return f"Gather with indices of rank {len(sizes_of(node.inputs[1]))}"


def _pad(node: ir.Node, static: StaticValues) -> str:
    return f"{_on_rank(node, static)}, {node.attributes.get_string('mode', 'constant')}"


def _resize(node: ir.Node, static: StaticValues) -> str:
    mode, get = node.attributes.get_string("mode", "nearest"), node.attributes.get_string
    variant = (
        f"{_on_rank(node, static)}, {mode}, {get('coordinate_transformation_mode', 'half_pixel')}"
    )
    if mode != "nearest" and (sizes := sizes_of(node.inputs[0]))[-2] == 1 != sizes[-1]:
        return f"{_on_rank(node, static)}, {mode}, of one row"
    if mode == "nearest":
        pairs = zip(sizes_of(node.inputs[0]), sizes_of(node.outputs[0]), strict=True)
        is_ragged = any(before and after and after % before for before, after in pairs)
        variant += f", {get('nearest_mode', 'round_prefer_floor')}" + (
            ", by a fraction" if is_ragged else ""
        )
    return variant


def _recurrent(node: ir.Node, static: StaticValues) -> str:
    usual, is_gru = {"hidden_size", "linear_before_reset"}, node.op_type == "GRU"
    unusual = [each for each in node.attributes.values() if each.name not in usual]
    states = list(filter(None, node.inputs[5:7]))
    traits = {
        **{f"{x.name}={x.value}": x.value != "forward" for x in unusual},
        "its states": any(value.uses() or value.is_graph_output() for value in node.outputs[1:]),
        "lengths or peepholes": any(node.inputs[4:5]) or any(node.inputs[7:]),
        "a first state that is not zero": not all(map(_is_zero, states)),
        "the reset first": is_gru and node.attributes.get_int("linear_before_reset") != 1,
        "no first state": is_gru and not states,
        "one output": is_gru and len(node.outputs) == 1,
        "open sizes": static.has_open_sizes,
    }
    return node.op_type + "".join(f" with {name}" for name in traits if traits[name])


def _is_zero(value: ir.Value | None) -> bool:
    while value and (node := value.producer()) and node.op_type in _MOVING_VALUES:
        value = node.inputs[0]
    tensor = ir.convenience.get_const_tensor(value) if value else None
    return tensor is not None and not tensor.numpy().any()


def _reshaping(node: ir.Node, static: StaticValues) -> str:
    return node.op_type + (" with open sizes" if static.has_open_sizes else "")


_VARIANTS: dict[str, Callable[[ir.Node, StaticValues], str]] = {
    **dict.fromkeys(("AveragePool", "Conv", "ConvTranspose", "MaxPool"), _window),
    **dict.fromkeys(("BatchNormalization", "GlobalAveragePool", "GlobalMaxPool", "LRN"), _on_rank),
    **dict.fromkeys(("Expand", "Flatten", "Reshape", "Squeeze", "Tile", "Unsqueeze"), _reshaping),
    **dict.fromkeys(("Gemm", "MatMul"), _product),
    **dict.fromkeys(("GRU", "LSTM"), _recurrent),
    **dict.fromkeys(("LogSoftmax", "Softmax"), _softmax),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys((*_REDUCTIONS, "Split"), _along_axes),
    "Concat": _concat,
    "Gather": _gather,
    "Pad": _pad,
    "Slice": _slice,
}
