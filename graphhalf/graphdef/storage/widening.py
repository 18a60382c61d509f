"""Storing a shrunk graph's weights as float32 again."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from graphhalf.errors import InputError
from graphhalf.graphdef.editing import make_constant
from graphhalf.graphdef.folding import ConstantEvaluator
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.rewrites.pruning import remove_unused_functions
from graphhalf.graphdef.schema import DT_BFLOAT16, DT_FLOAT, DT_HALF, NodeDef
from graphhalf.graphdef.scopes import Scope, attr, control_inputs, remove_attrs
from graphhalf.graphdef.storage.scaling import NORMALIZED_SUFFIX, SCALES_SUFFIX
from graphhalf.graphdef.tensors import Constant, store
from graphhalf.graphdef.walker import Walker
from graphhalf.graphdef.wire import Payload
from graphhalf.support.globs import matches

_HALVES = (DT_HALF, DT_BFLOAT16)
_READ_RAW_BYTES = ("Bitcast", "DecodeRaw", "ParseTensor")


@dataclass
class Widening:
    graph: Graph
    widened: dict[str, Constant] = field(default_factory=dict)
    kept: dict[str, Constant] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def widen_graph(source: Graph, keep: Sequence[str] = ()) -> Widening:
    """Undoes Cast and Dequantize, and widens 16-bit Consts that float32 ops read directly.

    A graph whose weighted ops themselves compute in 16 bits is changed to float32 throughout.
    The constants in the result describe the tensors as they were.
    """
    result = Widening(source.copy())
    before = source.scopes
    throughout = _computes_in_16_bits(before)
    for name, scope in result.graph.scopes.items():
        _widen_halves(before[name], scope, keep, throughout, result)
        _widen_dequantized(before[name], scope, keep, result)
    if throughout:
        _retype(result)
    if result.widened and "Dropout" in before:
        remove_unused_functions(result.graph)
    return result


def _computes_in_16_bits(scopes: dict[str, Scope]) -> bool:
    walker = Walker(scopes)
    return any(
        use.is_kernel and _mentions_half(use.node)
        for scope in scopes.values()
        for constant in scope.constants()
        if constant.tensor.dtype in _HALVES
        for use in walker.uses(scope, constant.node.name)
    )


def _widen_halves(
    before: Scope, scope: Scope, keep: Sequence[str], throughout: bool, result: Widening
) -> None:
    for constant in before.constants():
        name = constant.node.name
        if constant.tensor.dtype not in _HALVES:
            continue
        chain = _chain_to_float32(scope, name)
        if matches(scope.qualified(name), keep) and not throughout:
            result.kept[scope.qualified(name)] = constant
        elif chain is not None or throughout:
            result.widened[scope.qualified(name)] = constant
            _store_wide(scope, constant)
            for node in chain or ():
                _make_identity(scope, node)


def _store_wide(scope: Scope, constant: Constant) -> None:
    node = scope.nodes[constant.node.name]
    if constant.is_compact:
        store(scope.graph, node, "float32", b"")
        node.attr["value"].tensor.float_val.extend(next(constant.stored_chunks()).tolist())
    else:
        store(scope.graph, node, "float32", Payload(4 * constant.count, constant.chunks))


def _chain_to_float32(scope: Scope, name: str) -> list[NodeDef] | None:
    """The Identity and Cast nodes after a Const, or None if something needs it in 16 bits."""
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


def _widen_dequantized(before: Scope, scope: Scope, keep: Sequence[str], result: Widening) -> None:
    spent: list[str] = []
    for name, node in before.nodes.items():
        stored = before.constant(before.origin(node, 0)) if node.op == "Dequantize" else None
        if stored is None:
            continue
        whole = _with_scales(before, node)
        weight_name = scope.qualified(whole.name.removesuffix(NORMALIZED_SUFFIX))
        if matches(weight_name, keep):
            result.kept[weight_name] = stored
            continue
        values = ConstantEvaluator(_only_needed_by(before, whole.name)).value(whole.name)
        if values is None or attr(node, "dtype", "type", DT_FLOAT) != DT_FLOAT:
            result.warnings.append(f"{name} stays as it is: its kind of Dequantize is not known.")
            continue
        target = scope.nodes[whole.name]
        spent += before.ancestors([whole.name], data_only=True) - {whole.name}
        scope.set_inputs(target, [*target.input, *control_inputs(stored.node)])
        make_constant(scope, target, values)
        if scope.function is not None:
            scope.redirect(target.name, target)
        result.widened[weight_name] = stored
    if spent:
        scope.remove(set(spent) - scope.ancestors(scope.nodes.keys() - set(spent)))


def _with_scales(scope: Scope, dequantize: NodeDef) -> NodeDef:
    """The Mul that puts a kernel's per-channel scales back, if it has one."""
    edge = scope.only_reader(dequantize.name)
    is_scaled = edge and edge.node.op == "Mul" and SCALES_SUFFIX in edge.node.input[-1]
    return edge.node if edge and is_scaled else dequantize


def _only_needed_by(scope: Scope, name: str) -> Scope:
    """A scope of its own, so that each tensor is dropped as soon as it is decoded."""
    part = Graph(scope.graph.label, payloads=scope.graph.payloads)
    part.proto.node.extend(scope.nodes[n] for n in sorted(scope.ancestors([name], data_only=True)))
    return part.main


def _retype(result: Widening) -> None:
    for scope in result.graph.scopes.values():
        for node in scope.nodes.values():
            if node.op in _READ_RAW_BYTES and _mentions_half(node):
                raise InputError(
                    f"{result.graph.label}: {node.name} reads raw 16-bit floats, so the graph "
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
    result.warnings.append(
        "The graph computed in 16 bits. All of it is float32 now, its inputs and outputs too."
    )


def _mentions_half(node: NodeDef) -> bool:
    return any(t in _HALVES for value in node.attr.values() for t in (value.type, *value.list.type))
