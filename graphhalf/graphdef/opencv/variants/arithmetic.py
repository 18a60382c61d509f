"""The variants of elementwise addition, multiplication and comparison."""

from graphhalf.graphdef.ir.scopes import attr
from graphhalf.graphdef.opencv.net import Layer
from graphhalf.graphdef.opencv.variants.operands import (
    CONVOLUTIONS,
    LOST,
    ONE_VALUE,
    constant_kind,
    merged_readers,
    on_planes,
    shape_of,
)
from graphhalf.graphdef.shapes.sizes import is_batch


def arithmetic(layer: Layer, *operands: Layer) -> str:
    """Names the variant of an addition, a subtraction, a multiplication or a division."""
    verb = {"Mul": "multiplying by", "RealDiv": "dividing by", "Sub": "subtracting"}.get(
        layer.op, "adding"
    )
    data = [x for x in operands if not x.stored]
    if len(data) == len(operands):
        return _of_tensors(layer, verb, data)
    if operands[0].stored and layer.op in ("RealDiv", "Sub"):
        return f"{layer.op} with the constant first"
    constant, (x,) = constant_kind(layer), data
    if x.op in (*CONVOLUTIONS, "Conv2DBackpropInput") and layer.op == "BiasAdd":
        layer.assumed = x.assumed
        return "a bias"
    is_scale = x.op in ("Mul", "RealDiv") and constant_kind(x) not in (
        ONE_VALUE,
        "a constant that changes the shape",
    )
    if (x.op == "MatMul" and layer.op in ("Add", "BiasAdd")) or (is_scale and layer.op == "Add"):
        layer.assumed = x.assumed
        return "a bias"
    if set(shape_of(next(each for each in operands if each.stored))) <= {1}:
        maxima = [reader for reader in layer.readers if reader.op == "Maximum"]
        is_plain = layer.op not in ("Mul", "RealDiv") or not maxima or _is_leak(layer, maxima[0])
        return f"{verb} {ONE_VALUE}" + ("" if is_plain else " before a Maximum")
    variant = f"{verb} {constant}"
    if x.rank != 2:
        variant += on_planes(layer, x)
    if layer.op in ("Mul", "RealDiv"):
        return variant + merged_readers(layer, "Add")
    if x.op in CONVOLUTIONS and len(x.readers) == 1:
        variant += " after a convolution"
    return variant + _on_several(layer)


def _of_tensors(layer: Layer, verb: str, data: list[Layer]) -> str:
    if len({x.is_transposed for x in data}) > 1 or {x.rank for x in data} != {layer.rank}:
        return f"{verb} a tensor of another layout"
    # For a product, OpenCV asks for shapes as it reads the file, before its inputs are wired up.
    if layer.op in ("Mul", "RealDiv") and all(x.op == "Placeholder" for x in data):
        return f"{verb} an input{LOST}"
    narrower = [x for x in data if _differs(x, layer)]
    if not narrower:
        return f"{verb} a tensor" if layer.rank in (2, 3, 4) else f"{verb} {layer.kind}"
    (batch, *sizes), whole = shape_of(narrower[0]), shape_of(layer)
    has_each_sample = batch != 1 or whole[0] == 1
    is_pixel = layer.is_transposed and has_each_sample and sizes == [1, 1, whole[3]]
    if len(narrower) == 1 and is_pixel and narrower[0] is data[1]:
        return f"{verb} one pixel{_on_several(layer)}"
    return f"{verb} a tensor that is broadcast"


def _on_several(layer: Layer) -> str:
    """Returns a suffix if the first axis can exceed 1 even when the batch size is 1."""
    return "" if is_batch(shape_of(layer)[0]) else ", on several at once"


def _differs(x: Layer, whole: Layer) -> bool:
    """Returns whether `x` is broadcast. Two variable sizes in one op are taken to be equal."""
    return any(a == 1 != b for a, b in zip(shape_of(x), shape_of(whole), strict=True))


def _is_leak(mul: Layer, maximum: Layer) -> bool:
    (x,), (slope,) = (
        [each for each in mul.inputs if bool(each.stored) == is_stored]
        for is_stored in (False, True)
    )
    is_gentle = slope.stored is not None and mul.op == "Mul" and slope.stored.values().item() <= 1
    return is_gentle and mul.readers == [maximum] and {*maximum.inputs} == {mul, x}


def maximum(layer: Layer, *operands: Layer) -> str:
    """Names the variant of a Maximum, which OpenCV reads only as a leaky ReLU."""
    muls = [x for x in operands if x.op == "Mul" and constant_kind(x) == ONE_VALUE]
    return "Maximum as a leaky ReLU" if any(_is_leak(mul, layer) for mul in muls) else "Maximum"


def extreme(layer: Layer, *operands: Layer) -> str:
    """Names the variant of OpenCV's own Eltwise layer, which stands for a Maximum or a Minimum."""
    operation = attr(layer.node, "operation", "s", b"").decode()
    if any(x.stored for x in operands):
        return f"taking the {operation} with a constant"
    return _of_tensors(layer, f"taking the {operation} with", list(operands))
