"""Writing a float16 graph that both TensorFlow and OpenCV load from one file.

TensorFlow needs a Cast after a float16 Const, and OpenCV has no Cast. But OpenCV steps over any
node whose op is `Dropout`, and TensorFlow has no such op, so a function may take the name.
"""

from graphhalf.errors import InputError
from graphhalf.graphdef.ir.schema import DT_FLOAT, DT_HALF, FunctionDef, NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, remove_attrs

_NAME = "Dropout"


def _cast_function() -> FunctionDef:
    function = FunctionDef()
    function.signature.name = _NAME
    function.signature.input_arg.add(name="stored", type=DT_HALF)
    function.signature.output_arg.add(name="wide", type=DT_FLOAT)
    cast = function.node_def.add(name="cast", op="Cast", input=["stored"])
    cast.attr["SrcT"].type = DT_HALF
    cast.attr["DstT"].type = DT_FLOAT
    function.ret["wide"] = "cast:y:0"
    return function


FUNCTION_BYTES = _cast_function().ByteSize() + 8


def is_weight_cast(scope: Scope, node: NodeDef) -> bool:
    """Returns whether the node casts a float16 Const to float32."""
    return (
        node.op == "Cast"
        and (attr(node, "SrcT", "type"), attr(node, "DstT", "type")) == (DT_HALF, DT_FLOAT)
        and (source := scope.origin(node, 0)) is not None
        and source.op == "Const"
    )


def hide_casts(scope: Scope) -> None:
    """Turns the main graph's weight Casts into calls of the function that OpenCV skips."""
    casts = [node for node in scope.nodes.values() if is_weight_cast(scope, node)]
    if not casts:
        return
    if _NAME not in scope.graph.scopes:
        scope.graph.add_function(_cast_function())
    elif scope.graph.scopes[_NAME].function != _cast_function():
        raise InputError(
            f"{scope.graph.label} already has a function named {_NAME}, and --standalone needs "
            "that name. Rename the function, or leave out --standalone."
        )
    for cast in casts:
        cast.op = _NAME
        remove_attrs(cast, "SrcT", "DstT", "Truncate")
