"""Telling OpenCV a tensor's layout again, where it has lost track of it."""

from graphhalf.graphdef.ir.editing import add_op
from graphhalf.graphdef.ir.schema import DT_FLOAT, NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs
from graphhalf.graphdef.opencv.compatibility import named_layers
from graphhalf.graphdef.opencv.net import Layer
from graphhalf.graphdef.opencv.variants.operands import LOST, MERGED_PAD, UNSETTLED_INPUT
from graphhalf.graphdef.shapes.sizes import reshape_target
from graphhalf.graphdef.signature import declared_type

_MOST_ROUNDS = 4  # each new op changes what OpenCV assumes around it


def restate_layouts(binary: Scope, text_graph: Scope | None) -> None:
    """Inserts ops that change no value, but let OpenCV infer the right layout.

    It edits the text graph if there is one, and otherwise the binary graph.
    """
    net = text_graph or binary
    for _ in range(_MOST_ROUNDS):
        variants = list(named_layers(binary, text_graph))
        places = [(layer, layer.inputs) for layer, variant in variants if LOST in variant]
        for source, variant in variants:
            if MERGED_PAD in variant or variant == UNSETTLED_INPUT:
                places += [(reader, [source]) for reader in source.readers]
        if not places:
            break
        for layer, sources in places:
            node = net.nodes[layer.name]
            if len(node.input) == len(data_inputs(node)) == len(layer.inputs):
                inputs = zip(node.input, layer.inputs, strict=True)
                net.set_inputs(
                    node, [_restated(net, node, *x) if x[1] in sources else x[0] for x in inputs]
                )


def _restated(net: Scope, reader: NodeDef, reference: str, source: Layer) -> str:
    shape = source.shape or ()
    if not _is_float(reader, source):  # TensorFlow would refuse the new ops
        return reference
    if source.is_transposed:
        window = [1] * 4
        return add_op(
            net,
            reader,
            "AvgPool",  # a MaxPool would turn -inf into the lowest finite number
            reference,
            ksize=window,
            strides=window,
            padding="VALID",
            data_format="NHWC",
        )
    target = reshape_target(shape)
    if source.stored or len(shape) not in (2, 3) or not target or target[-1] < 0:
        return reference
    # OpenCV forgets all about the result of a Transpose, and knows that a matrix is no image.
    unknown = add_op(net, reader, "Transpose", reference, range(len(shape)))
    rows = add_op(net, reader, "Reshape", unknown, [-1, target[-1]])
    return add_op(net, reader, "Reshape", rows, target) if len(shape) == 3 else rows


def _is_float(reader: NodeDef, source: Layer) -> bool:
    """Returns whether an edge is float32.

    `T` is not always the output's type, so both are asked.
    """
    taken = attr(reader, "T", "type") or attr(reader, "SrcT", "type", DT_FLOAT)
    return taken == DT_FLOAT and declared_type(source.node) == "float32"
