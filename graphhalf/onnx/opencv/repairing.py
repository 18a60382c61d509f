"""The list of the repairs for ONNX, in the order in which they are applied."""

from collections.abc import Iterable

import onnx_ir as ir

from graphhalf.onnx.opencv.repairs import (
    concat_axis,
    global_pooling,
    named_batch,
    same_padding,
    single_channel_operand,
    squeeze_to_matrix,
    transposed_padding,
)
from graphhalf.onnx.opencv.repairs.repair import Editor, Repair

REPAIRS = (
    transposed_padding.REPAIR,
    named_batch.REPAIR,
    same_padding.REPAIR,
    global_pooling.REPAIR,
    squeeze_to_matrix.REPAIR,
    concat_axis.REPAIR,
    single_channel_operand.REPAIR,
)


def repair_model(model: ir.Model, repairs: Iterable[Repair] = REPAIRS) -> list[tuple[Repair, str]]:
    """Repairs the model in place. Returns each repair that was made, with the name of its node."""
    editor, made = Editor(model), []
    for repair in repairs:
        size = len(model.graph)
        made += [(repair, node) for node in repair.apply(editor)]
        if len(model.graph) != size:
            editor.tidy()
    return made
