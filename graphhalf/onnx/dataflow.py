"""The dataflow of an ONNX model, for the range guard."""

from collections.abc import Hashable
from functools import partial

import numpy as np
import onnx_ir as ir

from graphhalf.core.dataflow import Dataflow, Kind, Operation, kinds_by_op
from graphhalf.onnx.tensors import float_chunks
from graphhalf.onnx.values import graphs_of, stored_tensor, values_of
from graphhalf.precision.floats import Array

_KINDS = kinds_by_op(
    {
        Kind.LINEAR: """
            AveragePool Cast CastLike Concat CumSum DepthToSpace DFT Dropout Expand Flatten
            GlobalAveragePool Identity If Loop Mean Neg Pad ReduceMean ReduceSum Reshape Resize Scan
            Slice SpaceToDepth Split Squeeze STFT Tile Transpose Unsqueeze Where
        """,
        Kind.ADD: "Add Sum",
        Kind.SUBTRACT: "Sub",
        Kind.MULTIPLY: "Mul",
        Kind.DIVIDE: "Div",
        Kind.BATCH_NORM: "BatchNormalization",
        Kind.LAYER: "Conv ConvTranspose Einsum Gemm MatMul",
        Kind.RECURRENT_LAYER: "GRU LSTM RNN",
        Kind.LOOKUP: "Gather GatherElements GatherND",
        Kind.RECTIFIER: """
            Abs Clip Elu Gelu GlobalMaxPool LeakyRelu Max MaxPool Min Pow PRelu ReduceL1 ReduceL2
            ReduceMax ReduceMin ReduceSumSquare Relu Selu Sqrt
        """,
        Kind.BOUNDED: """
            Erf GroupNormalization HardSigmoid InstanceNormalization LayerNormalization
            LpNormalization RMSNormalization Sigmoid Softmax Softsign Tanh
        """,
        Kind.LOGARITHM: "Log ReduceLogSum",
        Kind.PERIODIC: "Cos Mod Sin Tan",
    }
)
_LONGEST_COMPUTATION, _LARGEST_OPERAND = 12, 2**20
# A factor is seldom computed by any other op.
_EVALUATED = """
    Abs Add Cast Constant Div Exp Identity Mul Neg Pow Reciprocal Reshape Sqrt Squeeze Sub Transpose
    Unsqueeze
""".split()  # noqa: SIM905


def dataflow_of(model: ir.Model) -> Dataflow:
    """Returns the model's dataflow. An operation's key is the value that it gives."""
    present = {node.op_type for graph in graphs_of(model) for node in graph}
    return Dataflow((_KINDS.get(op, Kind.OTHER) for op in present), partial(_link, model))


def _link(model: ir.Model) -> dict[Hashable, Operation]:
    """Returns the operations by key, each linked to those that it reads.

    A function is linked to all of its calls at once, so a value may seem to reach too much.
    """
    operations: dict[Hashable, Operation] = {x: _operation(model, x) for x in values_of(model)}
    for node in (node for graph in graphs_of(model) for node in graph):
        operands = [operations[value] for value in node.inputs if value]
        bodies = [x.as_graph() for x in node.attributes.values() if _is_graph(x)]
        if function := model.functions.get(node.op_identifier()):
            bodies = [function.graph]
        for body in bodies:
            for inner, outer in zip(body.inputs, node.inputs, strict=False):
                operations[inner].read([operations[outer]] if outer else [])
        results = [operations[value] for body in bodies for value in body.outputs]
        for value in node.outputs:
            operations[value].read(results or operands)
    return operations


def _is_graph(attribute: ir.Attr) -> bool:
    return attribute.type == ir.AttributeType.GRAPH and not attribute.is_ref()


def _operation(model: ir.Model, value: ir.Value) -> Operation:
    operation = Operation(Kind.LINEAR, value.name or "", partial(_evaluate, model, value))
    if (tensor := stored_tensor(value)) is not None:
        if tensor.dtype == ir.DataType.FLOAT:
            operation.kind, operation.chunks = Kind.STORED, partial(float_chunks, tensor)
    elif (node := value.producer()) is None:
        operation.kind = Kind.INPUT if value.graph is model.graph else Kind.LINEAR
    elif node.op_identifier() not in model.functions:
        settings = {name: x.value for name, x in node.attributes.items() if not x.is_ref()}
        operation.kind = _KINDS.get(node.op_type, Kind.OTHER)
        epsilon = 1e-5 if operation.kind == Kind.BATCH_NORM else 0.0
        operation.offset = settings.get("epsilon", epsilon)
        operation.is_grouped = settings.get("group", 1) != 1
    return operation


def _evaluate(model: ir.Model, value: ir.Value | None, depth: int = 0) -> Array | None:
    if value is None or depth > _LONGEST_COMPUTATION:
        return None
    if (tensor := stored_tensor(value)) is not None:
        return tensor.numpy() if tensor.size <= _LARGEST_OPERAND else None
    if (node := value.producer()) is None or node.op_type not in _EVALUATED:
        return None
    operands = {x.name: _evaluate(model, x, depth + 1) for x in dict.fromkeys(node.inputs) if x}
    if any(operand is None for operand in operands.values()):
        return None
    from onnx.reference import ReferenceEvaluator  # slow to import, and seldom needed

    try:
        with np.errstate(all="ignore"):
            evaluator = ReferenceEvaluator(ir.to_proto(node), dict(model.opset_imports))
            return np.asarray(evaluator.run(None, operands)[0])  # type: ignore[index, arg-type]
    except (RuntimeError, TypeError, ValueError):  # its operands do not suit the op
        return None
