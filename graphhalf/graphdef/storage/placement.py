"""Where the per-channel scales of an 8-bit kernel can be put back.

OpenCV's Dequantize has one range for a whole tensor. So each output channel is stored divided by
its own scale, and something later in the graph has to multiply by it again.
"""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from graphhalf.graphdef import ops
from graphhalf.graphdef.schema import NodeDef
from graphhalf.graphdef.scopes import Scope, attr
from graphhalf.graphdef.tensors import Constant
from graphhalf.graphdef.walker import Route, Use

_SCALABLE = ops.op_set("Conv2D Conv2DBackpropInput Conv3D DepthwiseConv2dNative MatMul")
_STEPPED_OVER_BY_OPENCV = ("Identity", "Switch")
_BLIND_TO_LAYOUT = ops.ADDITIONS | ops.op_set("""
    Elu Identity LeakyRelu MatMul Maximum Merge Mul RealDiv Relu Relu6 Sigmoid Softmax Sub
    Switch Tanh
""")
_MOST_OPS_BETWEEN_LAYERS = 100


@dataclass(frozen=True)
class IntoBatchNorm:
    """Free: the mean and variance of the batch norm that follows are changed to suit."""

    mean: str
    variance: str
    epsilon: float
    bias: str | None
    """Added between the op and the batch norm."""


@dataclass(frozen=True)
class IntoFactor:
    """Free: the Const of the Mul that follows takes the scales."""

    factor: str


@dataclass(frozen=True)
class MulSite:
    op: str
    after: str
    """The op itself, or the BatchToSpaceND that ends it."""
    addition: str | None = None
    addition_op: str = ""
    """OpenCV merges a BiasAdd into a convolution, but an Add into a Mul. The addition is given
    the op that is merged as it was before, so that layers keep their names and values."""
    restates_shape: bool = False
    """After a Mul, OpenCV takes a matrix for an image. A Reshape to its own shape corrects that."""


@dataclass(frozen=True)
class MulAfterOps:
    sites: tuple[MulSite, ...]


@dataclass(frozen=True)
class MulOnKernel:
    """Right for any use of the kernel, but OpenCV cannot load it."""


Placement = IntoBatchNorm | IntoFactor | MulAfterOps | MulOnKernel


def find_fold(
    scope: Scope, uses: Sequence[Use], channels: int, outputs: Collection[str]
) -> IntoBatchNorm | IntoFactor | None:
    """A fold changes every value between the op and itself, so nothing else may see those."""
    kernels = [use for use in uses if use.node.op != "Identity"]
    if len(kernels) != 1 or kernels[0].route != Route.DIRECT or not _is_scalable(kernels[0]):
        return None
    op = kernels[0].node

    def next_alone(node: NodeDef) -> NodeDef | None:
        edge = scope.only_reader(node.name)
        return None if edge is None or node.name in outputs else edge.node

    following, bias = next_alone(_end_of(scope, op)), None
    if following is None or op.name in outputs:
        return None
    if following.op == "Mul" and not ops.is_channels_first(op):
        factor = _own_vector(scope, following, 1, channels)
        return IntoFactor(factor) if factor else None
    if following.op == "BiasAdd" and _same_layout(op, following):
        if (vector := _vector(scope, following, 1, channels)) is None:
            return None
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
    return IntoBatchNorm(mean, variance, following.attr["epsilon"].f, bias)


def find_mul_sites(scope: Scope, uses: Sequence[Use], channels: int) -> MulAfterOps | None:
    """Every use must be an op that a Mul can follow, in TensorFlow and in OpenCV."""
    if scope.function is not None:  # OpenCV reads none, so the kernel itself can be multiplied
        return None
    sites = []
    for use in uses:
        if use.node.op in _STEPPED_OVER_BY_OPENCV:
            continue
        if not _is_scalable(use) or ops.is_channels_first(use.node):
            return None
        # There OpenCV reorders the channels, and the bias only if it directly follows.
        if attr(use.node, "loc_pred_transposed", "b"):
            return None
        if (site := _mul_site(scope, use.node, channels)) is None:
            return None
        sites.append(site)
    return MulAfterOps(tuple(dict.fromkeys(sites))) if sites else None


def reaches_opencv_as_stored(uses: Sequence[Use]) -> bool:
    """If not, OpenCV could not load the original either, and a Mul on the kernel costs nothing."""
    importable = {*_SCALABLE, *_STEPPED_OVER_BY_OPENCV, "BatchMatMul", "BlockLSTM"}
    return all(use.node.op in importable or use.node.op.startswith("Fused") for use in uses)


def _mul_site(scope: Scope, op: NodeDef, channels: int) -> MulSite | None:
    end, ahead = _end_of(scope, op), _up_to_next_layers(scope, op)
    # OpenCV gives the scales the layout of the ops ahead, and then cannot tell that of the Mul.
    if any(map(ops.is_channels_first, ahead)):
        return None
    restates = op.op == "MatMul" and any(node.op not in _BLIND_TO_LAYOUT for node in ahead)
    site = MulSite(op.name, end.name, restates_shape=restates)

    readers = _readers_past_identities(scope, end.name)
    additions = [node for node in readers if node.op in ops.ADDITIONS]
    if not additions:
        return site
    if len(readers) > 1:
        return None
    addition = additions[0]
    if addition.op == "BiasAdd":
        return replace(site, addition=addition.name, addition_op="Add") if end is op else site
    # OpenCV takes any Add after a Mul for a bias, and fails on one that is not.
    if _vector(scope, addition, 1, channels) is None:
        return None
    if op.op == "MatMul":
        return replace(site, addition=addition.name, addition_op="Add") if restates else site
    return replace(site, addition=addition.name, addition_op="BiasAdd")


def _up_to_next_layers(scope: Scope, op: NodeDef) -> list[NodeDef]:
    found = {op.name: op}
    waiting = deque([op])
    while waiting and len(found) < _MOST_OPS_BETWEEN_LAYERS:
        for node, _, _ in scope.readers(waiting.popleft().name):
            if node.name not in found and node.op not in _SCALABLE:
                waiting.append(node)
            found[node.name] = node
    return list(found.values())


def _readers_past_identities(scope: Scope, name: str) -> list[NodeDef]:
    readers, names = [], [name]
    for current in names:
        for edge in scope.readers(current):
            if edge.node.op not in _STEPPED_OVER_BY_OPENCV:
                readers.append(edge.node)
            elif edge.position == 0 and edge.node.name != name:
                names.append(edge.node.name)
    return readers


def _is_scalable(use: Use) -> bool:
    return use.node.op in _SCALABLE and use.position == 1


def _end_of(scope: Scope, op: NodeDef) -> NodeDef:
    """OpenCV reads a convolution and the BatchToSpaceND after it as one dilated layer."""
    edge = scope.only_reader(op.name)
    is_dilated = edge and edge.node.op == "BatchToSpaceND" and op.op != "MatMul"
    return edge.node if edge and is_dilated else op


def _same_layout(first: NodeDef, second: NodeDef) -> bool:
    return ops.is_channels_first(first) == ops.is_channels_first(second)


def _vector(scope: Scope, node: NodeDef, position: int, length: int) -> Constant | None:
    constant = scope.constant(scope.origin(node, position))
    fits = constant and constant.dtype == "float32" and constant.shape == (length,)
    return constant if fits else None


def _own_vector(scope: Scope, node: NodeDef, position: int, length: int) -> str | None:
    """The name of a vector that only this input reads, and so may be changed."""
    constant = _vector(scope, node, position, length)
    if constant is None:
        return None
    edge = scope.only_reader(constant.node.name)
    while edge and edge.node.op == "Identity":
        edge = scope.only_reader(edge.node.name)
    return constant.node.name if edge else None
