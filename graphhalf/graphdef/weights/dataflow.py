"""The dataflow of a GraphDef, for the range guard."""

from collections.abc import Hashable
from functools import cache, partial

from graphhalf.core.dataflow import Dataflow, Kind, Operation, kinds_by_op
from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, input_names, node_name
from graphhalf.graphdef.shapes.folding import ConstantEvaluator
from graphhalf.graphdef.weights.walker import callees

_KINDS = {
    **dict.fromkeys(ops.KERNEL_POSITIONS, Kind.RECURRENT_LAYER),
    **dict.fromkeys(ops.CONVOLUTIONS | ops.TRANSPOSED_CONVOLUTIONS, Kind.LAYER),
    **dict.fromkeys(ops.MATRIX_PRODUCTS | {"Einsum", "SparseTensorDenseMatMul"}, Kind.LAYER),
    **dict.fromkeys(ops.LOOKUPS, Kind.LOOKUP),
    **dict.fromkeys(ops.BATCH_NORMS, Kind.BATCH_NORM),
    **dict.fromkeys(ops.CARRIERS.keys() | ops.JOINERS | ops.RESIZES, Kind.LINEAR),
} | kinds_by_op(
    {
        Kind.INPUT: "Placeholder PlaceholderWithDefault",
        Kind.LINEAR: """
            AvgPool AvgPool3D BatchToSpaceND Cast Complex Cumsum DepthToSpace FFT FFT2D IdentityN
            Imag Mean Merge MirrorPad Neg PadV2 Real RFFT RFFT2D Select SelectV2 SpaceToBatchND
            SpaceToDepth Sum
        """,
        Kind.ADD: "Add AddN AddV2 BiasAdd",
        Kind.SUBTRACT: "SquaredDifference Sub",
        Kind.MULTIPLY: "Mul MulNoNan",
        Kind.DIVIDE: "Div DivNoNan RealDiv",
        Kind.RECTIFIER: """
            Abs ClipByValue ComplexAbs Elu EuclideanNorm LeakyRelu Max Maximum MaxPool MaxPool3D Min
            Minimum Pow Relu Relu6 Selu Sqrt Square
        """,
        Kind.BOUNDED: "Erf L2Normalize Rsqrt Sigmoid Softmax Softsign Tanh",
        Kind.LOGARITHM: "Log Log1p",
        Kind.PERIODIC: "Cos FloorMod Mod Sin Tan TruncateMod",
    }
)


def dataflow_of(graph: Graph) -> Dataflow:
    """Returns the graph's dataflow. Each key is a function's name, or "", and a node's name."""
    present = {node.op for scope in graph.scopes.values() for node in scope.nodes.values()}
    return Dataflow((_KINDS.get(op, Kind.OTHER) for op in present), partial(_link, graph))


def _link(graph: Graph) -> dict[Hashable, Operation]:
    """Returns the operations by key, each linked to those that it reads.

    A function is linked to all of its calls at once, so a value may seem to reach too much.
    """
    operations: dict[Hashable, Operation] = {}
    for scope in graph.scopes.values():
        evaluator = cache(partial(ConstantEvaluator, scope))
        for name, node in scope.nodes.items():
            operation = operations[scope.name, name] = _operation(scope, node)
            operation.evaluate = partial(lambda make, name: make().value(name), evaluator, name)
        for name in _arguments(scope):
            operations[scope.name, name] = Operation(Kind.LINEAR, scope.qualified(name))

    for scope in graph.scopes.values():
        for name, node in scope.nodes.items():
            operation = operations[scope.name, name]
            operands = [operations[scope.name, source] for source in input_names(node)]
            if not (called := callees(graph, node)):
                operation.read(operands if operation.kind != Kind.INPUT else ())
            for function, first in called:
                assert function.function is not None
                for argument, operand in zip(_arguments(function), operands[first:], strict=False):
                    operations[function.name, argument].read([operand])
                results = sorted(map(node_name, function.function.ret.values()))
                operation.kind = Kind.LINEAR
                operation.read(filter(None, (operations.get((function.name, x)) for x in results)))
    return operations


def _operation(scope: Scope, node: NodeDef) -> Operation:
    operation = Operation(_KINDS.get(node.op, Kind.OTHER), scope.qualified(node.name))
    if (constant := scope.constant(node)) and constant.dtype == "float32":
        operation.kind, operation.chunks = Kind.STORED, constant.chunks
    operation.offset = 1.0 if node.op == "Log1p" else attr(node, "epsilon", "f", 0.0)
    operation.is_grouped = node.op.startswith("Depthwise")
    return operation


def _arguments(scope: Scope) -> list[str]:
    if scope.function is None:
        return []
    return [argument.name for argument in scope.function.signature.input_arg]
