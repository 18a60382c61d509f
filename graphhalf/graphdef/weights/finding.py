"""The weights of a graph: its float32 Consts, each with what it is used for."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphhalf.core.weight import LayerInput, Role
from graphhalf.errors import InputError
from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import Scope, control_inputs, has_flag
from graphhalf.graphdef.ir.tensors import Constant
from graphhalf.graphdef.weights.walker import Route, Use, Walker
from graphhalf.precision.layout import KernelLayout

SCALES_SUFFIX, NORMALIZED_SUFFIX = "/channel_scales", "/normalized"


class UsedConstant(NamedTuple):
    """A Const, with every op that its values reach."""

    scope: Scope
    constant: Constant
    uses: Sequence[Use]

    @property
    def name(self) -> str:
        """The name of the Const, qualified by that of its function."""
        return self.scope.qualified(self.constant.node.name)

    @property
    def role(self) -> Role:
        """Whether the Const is a kernel, is computed into one, has another use or is unused."""
        if routes := [use.route for use in self.uses if use.is_kernel]:
            return "computed_kernel" if min(routes) == Route.COMPUTED else "kernel"
        is_read = any(use.node.op != "Identity" for use in self.uses)
        return "other" if is_read or self.scope.function is not None else "unused"

    @property
    def ops(self) -> tuple[str, ...]:
        """The ops that use the Const. Those that only pass its values on come last."""
        reached = {use.node.op for use in self.uses if use.route != Route.COMPUTED}
        return tuple(sorted(reached, key=lambda op: (op in ops.CARRIERS, op)))

    @property
    def aliases(self) -> tuple[str, ...]:
        """The names of the Identity nodes that give the same values."""
        direct = (use.node for use in self.uses if use.route == Route.DIRECT)
        return tuple(node.name for node in direct if node.op == "Identity")

    @property
    def layouts(self) -> list[KernelLayout]:
        """The different layouts in which the Const is used as a kernel. There is at least one."""
        shape = self.constant.shape
        # After a reshape the channels are unknown, but usually last.
        last = (len(shape) - 1,) if len(shape) > 1 else ()
        layouts = (
            KernelLayout(shape, last)
            if route == Route.RESHAPED
            else ops.kernel_layout(node, position, shape)
            for node, position, route, _ in self.uses
            if ops.takes_kernel(node, position)
        )
        return list(dict.fromkeys(layouts)) or [KernelLayout(shape)]

    @property
    def layer_inputs(self) -> tuple[LayerInput, ...]:
        """The data inputs of the layers that use the kernel, or none if they cannot be fetched.

        A runtime cannot be asked for a value inside a function, a loop or a branch.
        """
        kernels = [use for use in self.uses if use.is_kernel]
        is_enclosed = self.scope.function is not None or control_inputs(self.constant.node)
        if is_enclosed or len(self.layouts) > 1 or not all(map(_is_plain_layer, kernels)):
            return ()
        return tuple(
            LayerInput(use.node.input[0], ops.is_channels_first(use.node)) for use in kernels
        )


def _is_plain_layer(use: Use) -> bool:
    node = use.node
    return (
        (use.route, use.position) == (Route.DIRECT, 1)
        and node.op in ops.CONVOLUTIONS | ops.MATRIX_PRODUCTS
        and not has_flag(node, "transpose_a", "adj_x")
        and ("dilations" not in node.attr or set(node.attr["dilations"].list.i) <= {1})
    )


def find_weights(graph: Graph) -> Iterator[UsedConstant]:
    """Yields each float32 Const with more than one value, except the scales of 8-bit kernels."""
    walker = Walker(graph)
    for scope in graph.scopes.values():
        for constant in scope.constants():
            name = constant.node.name
            if constant.dtype == "float32" and constant.count > 1 and not are_scales(scope, name):
                yield UsedConstant(scope, constant, walker.uses(scope, name))


def are_scales(scope: Scope, name: str) -> bool:
    """Returns whether the node gives the scales that graphhalf stored beside an 8-bit kernel."""
    kernel, suffix, _ = name.rpartition(SCALES_SUFFIX)
    levels = scope.nodes.get(kernel + NORMALIZED_SUFFIX) if suffix else None
    return levels is not None and levels.op == "Dequantize"


def check_frozen(graph: Graph) -> None:
    """Raises InputError if the weights are variables. A leftover such as `global_step` is fine."""
    main = graph.main
    variables = [name for name, node in main.nodes.items() if node.op in ops.VARIABLES]
    if not variables:
        return
    walker = Walker(graph)
    kernels = [
        name
        for name in variables
        if any(
            use.is_kernel and (use.position or use.node.op in ops.LOOKUPS)
            for use in walker.uses(main, name)
        )
    ]
    has_weights = any(w.role in ("kernel", "computed_kernel") for w in find_weights(graph))
    if kernels or not has_weights:
        raise InputError(
            f"{graph.label} is not frozen: {(kernels or variables)[0]} is a variable, whose "
            "value is not in this file. Name the SavedModel instead, or the checkpoint's .meta "
            "file with --outputs, and graphhalf will freeze it."
        )
