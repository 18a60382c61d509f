"""Where the per-channel scales of an 8-bit kernel can be put back.

OpenCV's Dequantize has one range for a whole tensor. So each output channel is stored divided by
its own scale, and something later in the graph has to multiply by it again.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr
from graphhalf.graphdef.opencv.scale_sites import MulAfterOps, end_of_layer, is_scalable, vector_at
from graphhalf.graphdef.weights.walker import Route, Use


@dataclass(frozen=True)
class IntoBatchNorm:
    """A placement of the scales in the mean and variance of the next batch norm, at no cost."""

    mean: str
    variance: str
    epsilon: float
    bias: str | None
    """The name of the bias that is added between the op and the batch norm, if there is one."""
    scaled_nodes: tuple[str, ...] = field(compare=False)
    """The op and the nodes after it, whose values lack the scales."""


@dataclass(frozen=True)
class IntoFactor:
    """A placement of the scales in the Const of the Mul that follows, at no cost."""

    factor: str
    scaled_nodes: tuple[str, ...] = field(compare=False)
    """The op and the nodes after it, whose values lack the scales."""


@dataclass(frozen=True)
class MulOnKernel:
    """A placement of the scales in a Mul on the kernel. It suits any use, but not OpenCV."""


Placement = IntoBatchNorm | IntoFactor | MulAfterOps | MulOnKernel


def find_fold(
    scope: Scope, uses: Sequence[Use], channels: int, outputs: Collection[str]
) -> IntoBatchNorm | IntoFactor | None:
    """Returns the batch norm or the factor into which a kernel's scales can be folded, if any.

    A fold changes every value between the op and itself, so nothing else may read those.
    """
    kernels = [use for use in uses if use.node.op != "Identity"]
    if len(kernels) != 1 or kernels[0].route != Route.DIRECT or not is_scalable(kernels[0]):
        return None
    op = kernels[0].node

    def next_alone(node: NodeDef) -> NodeDef | None:
        edge = scope.only_reader(node.name)
        return None if edge is None or node.name in outputs else edge.node

    end = end_of_layer(scope, op)
    following, bias, scaled = next_alone(end), None, tuple(dict.fromkeys([op.name, end.name]))
    if following is None or op.name in outputs:
        return None
    if following.op == "Mul" and not ops.is_channels_first(op):
        factor = _own_vector(scope, following, 1, channels)
        return IntoFactor(factor, scaled) if factor else None
    if following.op == "BiasAdd" and _same_layout(op, following):
        if (vector := vector_at(scope, following, 1, channels)) is None:
            return None
        scaled += (following.name,)
        following, bias = next_alone(following), vector.node.name
    if (
        following is None
        or following.op not in ops.BATCH_NORMS
        or attr(following, "is_training", "b", True)
        or "epsilon" not in following.attr
        or not _same_layout(op, following)
        or any(edge.port for edge in scope.readers(following.name))
    ):
        return None
    mean, variance = (_own_vector(scope, following, position, channels) for position in (3, 4))
    if mean is None or variance is None:
        return None
    return IntoBatchNorm(mean, variance, following.attr["epsilon"].f, bias, scaled)


def _same_layout(first: NodeDef, second: NodeDef) -> bool:
    return ops.is_channels_first(first) == ops.is_channels_first(second)


def _own_vector(scope: Scope, node: NodeDef, position: int, length: int) -> str | None:
    """Returns the name of a vector that only this input reads, and that may therefore change."""
    constant = vector_at(scope, node, position, length)
    if constant is None:
        return None
    edge = scope.only_reader(constant.node.name)
    while edge and edge.node.op == "Identity":
        edge = scope.only_reader(edge.node.name)
    return constant.node.name if edge else None
