"""Finding a shrunk graph's weights, and storing them as float32 again.

That undoes Cast and Dequantize, and widens 16-bit Consts that float32 ops read directly. A graph
whose weighted ops themselves compute in 16 bits is changed to float32 throughout.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from graphhalf.core.weight import Weight
from graphhalf.errors import InputError
from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import make_constant
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import DT_BFLOAT16, DT_FLOAT, DT_HALF, NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, control_inputs, node_name, remove_attrs
from graphhalf.graphdef.ir.tensors import Constant, store
from graphhalf.graphdef.rewrites.pruning import remove_unused_functions
from graphhalf.graphdef.shapes.folding import dequantized, is_plain_dequantize
from graphhalf.graphdef.weights.finding import NORMALIZED_SUFFIX, are_scales
from graphhalf.graphdef.weights.walker import Walker
from graphhalf.precision.codecs import HALVES, UINT8, Codec
from graphhalf.precision.floats import Floats
from graphhalf.precision.layout import KernelLayout
from graphhalf.support.wire import Payload

_HALVES = (DT_HALF, DT_BFLOAT16)
_READ_RAW_BYTES = ("Bitcast", "DecodeRaw", "ParseTensor")
_THROUGHOUT = "The graph computed in 16 bits. All of it is float32 now, its inputs and outputs too."


@dataclass(frozen=True, eq=False, kw_only=True)
class NarrowWeight(Weight):
    """A weight that the graph stores in 16 or 8 bits."""

    scope: Scope
    stored: Constant
    decoder: str | None
    """For an 8-bit weight, the name of the node that gives its float32 values."""

    @property
    def is_compact(self) -> bool:
        """True for a 16-bit Const that lists only a few of its values."""
        return self.stored.is_compact and not self.decoder

    def value_bytes(self, codec: Codec) -> int:
        if self.is_compact and codec is not self.stored_as:
            return codec.size(self.stored.stored_count)
        return super().value_bytes(codec)

    def chunks(self) -> Iterable[Floats]:
        if self.decoder is None:
            return self.stored.chunks()
        return [_decoded(self.scope, self.decoder).reshape(-1)]


def find_narrow_weights(graph: Graph) -> Iterator[NarrowWeight]:
    """Yields each weight that is stored in 16 or 8 bits and can be widened to float32."""
    throughout = _computes_in_16_bits(graph)

    def weight(name: str, stored: Constant, codec: Codec, decoder: str | None) -> NarrowWeight:
        return NarrowWeight(
            name=scope.qualified(name),
            layout=KernelLayout(stored.shape),
            stored_bytes=stored.stored_bytes,
            stored_as=codec,
            aliases=tuple(_copies_of(scope, name)),
            barred={codec: _THROUGHOUT} if throughout and not decoder else {},
            scope=scope,
            stored=stored,
            decoder=decoder,
        )

    for scope in graph.scopes.values():
        for constant in (each for each in scope.constants() if each.dtype in HALVES):
            if throughout or _chain_to_float32(scope, constant.node.name) is not None:
                yield weight(constant.node.name, constant, HALVES[constant.dtype], None)
        for node in (node for node in scope.node_list if node.op == "Dequantize"):
            if stored := scope.constant(scope.origin(node, 0)):
                whole = _with_scales(scope, node).name
                if _is_decodable(scope, node):
                    yield weight(whole.removesuffix(NORMALIZED_SUFFIX), stored, UINT8, whole)


def _copies_of(scope: Scope, name: str) -> list[str]:
    """Returns the names of the Identity and Cast nodes that pass a weight's values on."""
    names = [name]
    for each in names:  # grows as it goes
        readers = (edge.node for edge in scope.readers(each) if edge.node.name not in names)
        names += [n.name for n in readers if n.op == "Identity" or _is_widening_cast(n)]
    return names[1:]


def undecodable_weights(graph: Graph) -> list[str]:
    """Returns the names of the Dequantize nodes that graphhalf cannot widen."""
    return [
        name
        for scope in graph.scopes.values()
        for name, node in scope.nodes.items()
        if node.op == "Dequantize" and scope.constant(scope.origin(node, 0))
        if not _is_decodable(scope, node)
    ]


def widen(graph: Graph, weights: Sequence[NarrowWeight]) -> list[str]:
    """Stores the weights as float32 in `graph`, a copy of their own graph. Returns warnings."""
    decoding = {name: set[str]() for name in graph.scopes}
    for weight in weights:
        scope = graph.scopes[weight.scope.name]
        if weight.decoder is None:
            _widen_half(scope, weight.stored)
        else:
            target = scope.nodes[weight.decoder]
            decoding[scope.name] |= scope.ancestors([target.name], data_only=True) - {target.name}
            scope.set_inputs(target, [*target.input, *control_inputs(weight.stored.node)])
            make_constant(scope, target, weight.values())
            if scope.function is not None:
                scope.redirect(target.name, target)
    for scope in (scope for scope in graph.scopes.values() if decoding[scope.name]):
        scope.remove(
            decoding[scope.name] - scope.ancestors(scope.nodes.keys() - decoding[scope.name])
        )
    if is_throughout := any(weight.barred for weight in weights):
        _retype(graph)
    if weights and "Dropout" in graph.scopes:
        remove_unused_functions(graph)
    return [_THROUGHOUT] if is_throughout else []


def widened(graph: Graph) -> Graph:
    """Returns a copy of the graph in which all narrow weights are float32."""
    widen(clone := graph.copy(), list(find_narrow_weights(graph)))
    return clone


def drop_mixed_precision(graph: Graph) -> bool:
    """Changes a mixed-precision graph to float32, since OpenCV cannot cast data to 16 bits.

    Returns whether the graph was one.
    """
    nodes = [node for scope in graph.scopes.values() for node in scope.node_list]
    in_16_bits = {node.op for node in nodes if _mentions_half(node)}
    if in_16_bits & ops.KERNEL_POSITIONS.keys() and "Placeholder" not in in_16_bits:
        for scope in graph.scopes.values():
            for constant in [each for each in scope.constants() if each.dtype in HALVES]:
                make_constant(scope, constant.node, constant.values())
        _retype(graph)
        return True
    return False


def _computes_in_16_bits(graph: Graph) -> bool:
    walker = Walker(graph)
    return any(
        use.is_kernel and _mentions_half(use.node)
        for scope in graph.scopes.values()
        for constant in scope.constants()
        if constant.dtype in HALVES
        for use in walker.uses(scope, constant.node.name)
    )


def _widen_half(scope: Scope, constant: Constant) -> None:
    node = scope.nodes[constant.node.name]
    chain = _chain_to_float32(scope, node.name)
    if constant.is_compact:
        store(scope.graph, node, "float32", b"")
        node.attr["value"].tensor.float_val.extend(next(constant.stored_chunks()).tolist())
    else:
        store(scope.graph, node, "float32", Payload(4 * constant.count, constant.chunks))
    for reader in chain or ():
        _make_identity(scope, reader)


def _chain_to_float32(scope: Scope, name: str) -> list[NodeDef] | None:
    """Returns the Identity and Cast nodes after a Const, or None if an op needs it in 16 bits."""
    chain, names = [], [name]
    for current in names:
        if scope.returned_as(current):
            return None
        for node, _, _ in scope.readers(current):
            if node.op == "Identity":
                names.append(node.name)
            elif not _is_widening_cast(node):
                if _mentions_half(node):
                    return None
                continue
            chain.append(node)
    return chain


def _is_widening_cast(node: NodeDef) -> bool:
    is_cast = node.op == "Cast" and attr(node, "DstT", "type") == DT_FLOAT
    return bool(is_cast or node.op == "Dropout")


def _make_identity(scope: Scope, node: NodeDef) -> None:
    node.op = "Identity"
    remove_attrs(node, "SrcT", "DstT", "Truncate")
    node.attr["T"].type = DT_FLOAT
    if scope.function is not None:
        scope.redirect(node.name, node)


def _with_scales(scope: Scope, dequantize: NodeDef) -> NodeDef:
    """Returns the Mul that applies a kernel's per-channel scales, or else the Dequantize."""
    edge = scope.only_reader(dequantize.name)
    if not edge or edge.node.op != "Mul" or edge.position:
        return dequantize
    scales, levels = _scales_of(scope, edge.node), scope.constant(scope.origin(dequantize, 0))
    if not (scales and levels and len(scales.shape) == len(levels.shape)):
        return dequantize
    fits = all(size in (1, whole) for size, whole in zip(scales.shape, levels.shape, strict=True))
    return edge.node if fits else dequantize


def _scales_of(scope: Scope, mul: NodeDef) -> Constant | None:
    node = scope.producer(mul, 1)
    if node is None or not are_scales(scope, node.name):
        return None
    is_narrow = node.op == "Identity" or _is_widening_cast(node)
    stored = scope.constant(scope.origin(node, 0) if is_narrow else node)
    return stored if stored and stored.is_numeric else None


def _decoded(scope: Scope, name: str) -> Floats:
    node = scope.nodes[name]
    if node.op == "Mul":
        stored = _scales_of(scope, node)
        assert stored
        return _decoded(scope, node_name(node.input[0])) * stored.values().astype(np.float32)
    operands = filter(None, (scope.constant(scope.origin(node, place)) for place in range(3)))
    return dequantized(node, *(operand.values() for operand in operands))


def _is_decodable(scope: Scope, dequantize: NodeDef) -> bool:
    bounds = [scope.constant(scope.origin(dequantize, position)) for position in (1, 2)]
    is_one_range = all(end and end.dtype == "float32" and end.count == 1 for end in bounds)
    return is_one_range and is_plain_dequantize(dequantize)


def _retype(graph: Graph) -> None:
    for scope in graph.scopes.values():
        for node in scope.nodes.values():
            if node.op in _READ_RAW_BYTES and _mentions_half(node):
                raise InputError(
                    f"{graph.label}: {node.name} reads raw 16-bit floats, so the graph "
                    "cannot be changed to float32. Export the model in float32 instead."
                )
            for value in node.attr.values():
                if value.type in _HALVES:
                    value.type = DT_FLOAT
                elif value.list.type:
                    value.list.type[:] = [DT_FLOAT if t in _HALVES else t for t in value.list.type]
            if _is_widening_cast(node) and attr(node, "SrcT", "type") == DT_FLOAT:
                _make_identity(scope, node)
        if scope.function is not None:
            signature = scope.function.signature
            for argument in (*signature.input_arg, *signature.output_arg):
                argument.type = DT_FLOAT if argument.type in _HALVES else argument.type


def _mentions_half(node: NodeDef) -> bool:
    return any(t in _HALVES for value in node.attr.values() for t in (value.type, *value.list.type))
