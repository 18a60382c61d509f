"""Storing a weight as a 16-bit float: Const -> Identity becomes Const -> Cast."""

from dataclasses import dataclass, replace

from graphhalf.core.plan import Choice
from graphhalf.graphdef.ir.schema import DT_FLOAT, NodeDef, data_type_of
from graphhalf.graphdef.ir.scopes import Scope, remove_attrs
from graphhalf.graphdef.ir.tensors import Constant, store
from graphhalf.graphdef.opencv.deployment import Deployment
from graphhalf.graphdef.storage.draft import Draft, node_bytes
from graphhalf.graphdef.weights.finding import UsedConstant
from graphhalf.precision.codecs import FLOAT32, HalfCodec
from graphhalf.support.wire import Payload

_CAST_ATTRS_BYTES = 16


@dataclass(frozen=True)
class CastForm:
    """Stores a weight as a float16 or bfloat16 Const behind a Cast."""

    codec: HalfCodec
    deployment: Deployment

    def overhead(self, used: UsedConstant) -> int:
        return cast_overhead(used.scope, used.constant.node)

    def store(self, draft: Draft, used: UsedConstant, choice: Choice) -> Choice:
        scope = draft.graph.scopes[used.scope.name]
        node = scope.nodes[used.constant.node.name]
        constant = used.constant
        if draft.rescaled and used.name in draft.rescaled:
            constant = Constant(draft.graph, node)
            if hazard := self.codec.hazard_of(constant.values()):
                detail = f"with its kernel's scales folded in, {hazard.detail}"
                return replace(choice, codec=FLOAT32, reason=hazard.kind, detail=detail)
        store_behind_cast(scope, node, constant, self.codec, self.deployment.reads(node.name))
        return choice


def store_behind_cast(
    scope: Scope, node: NodeDef, constant: Constant, codec: HalfCodec, keep_name: bool = False
) -> None:
    """Stores a Const in 16 bits, and makes its readers read a Cast to float32.

    The Const keeps its name, which is how a text graph finds it. But one that nothing reads may be
    an output, so there the Cast takes the name, unless `keep_name` is set.
    """
    name, chunks = node.name, constant.chunks
    if constant.is_streamed:
        payload = Payload(codec.size(constant.count), lambda: map(codec.narrow, chunks()))
        store(scope.graph, node, codec.name, payload)
    else:
        store(scope.graph, node, codec.name, b"".join([codec.narrow(x).data for x in chunks()]))
    if (cast := _only_identity(scope, name)) is not None:
        cast.op = "Cast"
        remove_attrs(cast, "T", "_class")
        if scope.function is not None:
            scope.redirect(cast.name, cast)  # a Cast calls its output by another name
    elif keep_name or scope.is_read(name):
        cast = scope.add(f"{name}/cast", "Cast", [scope.reference(node)], node.device)
        scope.redirect(name, cast)
    else:
        cast = scope.take_over(node, f"{name}/{codec.name}", "Cast")
    attrs = cast.attr
    attrs["SrcT"].type, attrs["DstT"].type = data_type_of(codec.name), DT_FLOAT


def cast_overhead(scope: Scope, node: NodeDef) -> int:
    """Returns an upper bound on the bytes that a Cast after this Const adds to the file."""
    if _only_identity(scope, node.name) is not None:
        return _CAST_ATTRS_BYTES
    references = len(scope.readers(node.name)) + len(scope.returned_as(node.name))
    return node_bytes(node, names=2) + references * len("/cast_1")


def _only_identity(scope: Scope, name: str) -> NodeDef | None:
    edge = scope.only_reader(name)
    return edge.node if edge and edge.node.op == "Identity" else None
