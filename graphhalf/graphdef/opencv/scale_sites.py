"""Where a Mul by an 8-bit kernel's scales can follow its op without upsetting OpenCV."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, node_name
from graphhalf.graphdef.ir.tensors import Constant
from graphhalf.graphdef.weights.walker import Use

_SCALABLE = ops.op_set("Conv2D Conv2DBackpropInput Conv3D DepthwiseConv2dNative MatMul")
_STEPPED_OVER_BY_OPENCV = ("Identity", "Switch")
_BLIND_TO_LAYOUT = ops.ADDITIONS | ops.op_set("""
    Elu Identity LeakyRelu MatMul Maximum Merge Mul RealDiv Relu Relu6 Sigmoid Softmax Sub
    Switch Tanh
""")
_MOST_OPS_BETWEEN_LAYERS = 100


@dataclass(frozen=True)
class MulSite:
    """One place where a Mul by a kernel's scales is inserted after an op."""

    op: str
    after: str
    """The node that the Mul follows: the op, or the BatchToSpaceND of a dilated convolution."""
    addition: str | None = None
    addition_op: str = ""
    """OpenCV merges a BiasAdd into a convolution, but an Add into a Mul. The addition is given
    the op that is merged as it was before, so that layers keep their names and values."""
    restates_shape: bool = False
    """After a Mul, OpenCV takes a matrix for an image. A Reshape to its own shape corrects that."""
    stays_unfused: bool = False
    """OpenCV fuses a Mul into a transposed convolution anew for each size of input, which spoils
    the bias. A LeakyRelu with a slope of 1 keeps them apart, whereas an Identity is dropped."""


@dataclass(frozen=True)
class MulAfterOps:
    """A placement of a kernel's scales in a Mul after each op that uses the kernel."""

    sites: tuple[MulSite, ...]


def find_mul_sites(
    scope: Scope, uses: Sequence[Use], channels: int, outputs: Collection[str]
) -> MulAfterOps | None:
    """Returns where the Muls go, or None unless TensorFlow and OpenCV allow one at every use."""
    if scope.function is not None:  # OpenCV reads none, so the kernel itself can be multiplied
        return None
    sites = []
    for use in uses:
        if use.node.op in _STEPPED_OVER_BY_OPENCV:
            continue
        if not is_scalable(use) or ops.is_channels_first(use.node):
            return None
        # There OpenCV reorders the channels, and the bias only if it directly follows.
        if attr(use.node, "loc_pred_transposed", "b"):
            return None
        if (site := _mul_site(scope, use.node, channels)) is None:
            return None
        # OpenCV fuses the Mul into the layer, and then gives no value under an inner node's name.
        named = {site.op, site.after, site.addition or site.op}.intersection(outputs)
        if any(_readers_past_identities(scope, name) for name in named):
            return None
        sites.append(site)
    return MulAfterOps(tuple(dict.fromkeys(sites))) if sites else None


def reaches_opencv_as_stored(uses: Sequence[Use]) -> bool:
    """Returns whether OpenCV can import every op that uses a kernel.

    If not, OpenCV could not load the original either, and a Mul on the kernel costs nothing.
    """
    importable = {*_SCALABLE, *_STEPPED_OVER_BY_OPENCV, "BatchMatMul", "BlockLSTM"}
    return all(use.node.op in importable or use.node.op.startswith("Fused") for use in uses)


def _mul_site(scope: Scope, op: NodeDef, channels: int) -> MulSite | None:
    end, ahead = end_of_layer(scope, op), _up_to_next_layers(scope, op)
    if end is op and _is_dilation_ended_later(op, ahead):
        return None
    # OpenCV gives the scales the layout of the ops ahead, and then cannot tell that of the Mul.
    if any(map(ops.is_channels_first, ahead)):
        return None
    restates = op.op == "MatMul" and any(node.op not in _BLIND_TO_LAYOUT for node in ahead)
    is_transposed = op.op == "Conv2DBackpropInput"
    site = MulSite(op.name, end.name, restates_shape=restates, stays_unfused=is_transposed)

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
    if vector_at(scope, addition, 1, channels) is None:
        return None
    if op.op == "MatMul":
        return replace(site, addition=addition.name, addition_op="Add") if restates else site
    return replace(site, addition=addition.name, addition_op="BiasAdd")


def _is_dilation_ended_later(op: NodeDef, ahead: Sequence[NodeDef]) -> bool:
    """Returns whether the op's BatchToSpaceND comes later, as it does after a bias.

    That of the next layer can be ahead too, since its crops are computed from a Shape.
    """
    in_layer = {op.name, *(node.name for node in ahead if node.op not in _SCALABLE)}
    closers = (node for node in ahead if node.op == "BatchToSpaceND" and node.input)
    return any(node_name(end.input[0]) in in_layer for end in closers)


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


def is_scalable(use: Use) -> bool:
    """Returns whether a use is as the kernel of an op whose output channels can be scaled."""
    return use.node.op in _SCALABLE and use.position == 1


def end_of_layer(scope: Scope, op: NodeDef) -> NodeDef:
    """Returns the BatchToSpaceND of a dilated convolution, or else the op itself.

    OpenCV reads a convolution and the BatchToSpaceND after it as one dilated layer.
    """
    edge = scope.only_reader(op.name)
    is_dilated = edge and edge.node.op == "BatchToSpaceND" and op.op != "MatMul"
    return edge.node if edge and is_dilated else op


def vector_at(scope: Scope, node: NodeDef, position: int, length: int) -> Constant | None:
    """Returns the node's input at `position`, if that is a float32 Const vector of `length`."""
    constant = scope.constant(scope.origin(node, position))
    fits = constant and constant.dtype == "float32" and constant.shape == (length,)
    return constant if fits else None
