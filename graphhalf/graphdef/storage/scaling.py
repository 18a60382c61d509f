"""Putting an 8-bit kernel's per-channel scales back, at the place that was found for them."""

from collections.abc import Callable

import numpy as np

from graphhalf.graphdef.ir.editing import add_constant, make_constant
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import DT_FLOAT, NodeDef
from graphhalf.graphdef.ir.scopes import Scope, node_name, remove_attrs
from graphhalf.graphdef.ir.tensors import Constant, store
from graphhalf.graphdef.opencv.scale_sites import MulAfterOps, MulSite
from graphhalf.graphdef.shapes.folding import ConstantEvaluator
from graphhalf.graphdef.storage.cast import cast_overhead, store_behind_cast
from graphhalf.graphdef.storage.draft import node_bytes
from graphhalf.graphdef.storage.placement import IntoBatchNorm, IntoFactor, Placement
from graphhalf.graphdef.weights.finding import NORMALIZED_SUFFIX, SCALES_SUFFIX, UsedConstant
from graphhalf.graphdef.weights.walker import Walker
from graphhalf.precision.codecs import FLOAT16
from graphhalf.precision.floats import Array, Floats


def changed_vectors(placement: Placement | None) -> tuple[str, ...]:
    """Returns the names of the Consts whose values a placement changes."""
    if isinstance(placement, IntoBatchNorm):
        return placement.mean, placement.variance
    return (placement.factor,) if isinstance(placement, IntoFactor) else ()


def fold_scales(scope: Scope, fold: IntoBatchNorm | IntoFactor, scales: Floats) -> None:
    """Changes a batch norm or a factor so that it gives for y / scales what it gave for y."""

    def read(name: str) -> Array:
        return Constant(scope.graph, scope.nodes[name]).values().astype(np.float64)

    def write(name: str, values: Array) -> None:
        store(scope.graph, scope.nodes[name], "float32", values.astype("<f4").tobytes())

    if isinstance(fold, IntoFactor):
        write(fold.factor, read(fold.factor) * scales)
        return
    bias = read(fold.bias) if fold.bias else 0.0
    write(fold.mean, (read(fold.mean) - bias) / scales + bias)
    write(fold.variance, (read(fold.variance) + fold.epsilon) / scales**2 - fold.epsilon)


def rename_scaled_nodes(scope: Scope, fold: IntoBatchNorm | IntoFactor) -> None:
    """Renames the nodes whose values lack the scales, so that fetching an old name fails."""
    if scope.function is None:
        for name in fold.scaled_nodes:
            scope.rename(scope.nodes[name], f"{name}/unscaled")


def multiply_kernel(scope: Scope, dequantize: NodeDef, scales: Floats) -> None:
    """Multiplies a dequantized kernel by `scales`, whose shape must broadcast against it."""
    constant = _add_scales(scope, dequantize, scales)
    name = dequantize.name + NORMALIZED_SUFFIX
    scope.take_over(dequantize, name, "Mul", scope.reference(constant)).attr["T"].type = DT_FLOAT
    _narrow_scales(scope, constant, scales)


def multiply_after_ops(
    scope: Scope,
    dequantize: NodeDef,
    scales: Floats,
    placement: MulAfterOps,
    in_config: tuple[Scope, MulAfterOps] | None,
) -> None:
    """Inserts a Mul by the scales after each op that uses the kernel.

    `in_config` is the user's text graph, which gets the same Muls, and their places in it.
    """
    nets = [(scope, placement), *filter(None, [in_config])]
    constant, shape = _add_scales(scope, dequantize, scales), ""
    if any(site.restates_shape for _, places in nets for site in places.sites):
        sizes = np.array([-1, scales.size], np.int32)
        shape = add_constant(scope, f"{dequantize.name}/output_shape", sizes, constant).name
    # A text graph that lacks the Mul would compute nonsense with this kernel. Under a new name it
    # does not find the kernel at all, since OpenCV drops the Identity that keeps the old one.
    identity = scope.take_over(dequantize, dequantize.name + NORMALIZED_SUFFIX, "Identity")
    identity.attr["T"].type = DT_FLOAT
    if in_config:
        in_config[0].redirect(identity.name, dequantize)
    for net, places in nets:
        for site in places.sites:
            _insert_mul(net, site, constant.name, shape)
    _narrow_scales(scope, constant, scales)


def _insert_mul(scope: Scope, site: MulSite, scales: str, shape: str) -> None:
    """Inserts one Mul.

    It takes the name of the op that it follows, so that name keeps its value.
    """
    op, end = scope.nodes[site.op], scope.nodes[site.after]
    if site.op != site.after:
        # OpenCV knows a dilated convolution by the name of its op, TensorFlow by its end's.
        scope.take_over(end, f"{site.after}/unscaled", "Identity").attr["T"].type = DT_FLOAT
    scope.rename(op, f"{site.op}/unscaled")
    last = scope.add(site.op, "Mul", [end.name, scales], op.device)
    last.attr["T"].type = DT_FLOAT
    scope.redirect(end.name, last)
    if site.stays_unfused:
        barrier = scope.add(f"{site.op}/unfused", "LeakyRelu", [end.name], op.device)
        barrier.attr["T"].type, barrier.attr["alpha"].f = DT_FLOAT, 1
        scope.set_inputs(last, [barrier.name, scales])
    if site.addition:
        last = scope.nodes[site.addition]
        last.op = site.addition_op
        remove_attrs(last, "data_format")
    if site.restates_shape:
        scope.take_over(last, f"{last.name}/scaled", "Reshape", shape).attr["T"].type = DT_FLOAT


def scaling_overhead(scope: Scope, node: NodeDef, placement: Placement, channels: int) -> int:
    """Returns an upper bound on the bytes that a placement of the scales adds to the file."""
    if vectors := changed_vectors(placement):
        stored = (Constant(scope.graph, scope.nodes[name]).stored_bytes for name in vectors)
        return sum(4 * channels - size + 8 for size in stored)
    sites = placement.sites if isinstance(placement, MulAfterOps) else ()
    renamed = [name for site in sites for name in {site.op, site.after}]
    renamed += [site.op for site in sites if site.stays_unfused]
    muls = sum(node_bytes(scope.nodes[name], 2) + len(node.name) for name in renamed)
    restated = [scope.nodes[site.addition or site.op] for site in sites if site.restates_shape]
    reshapes = sum(node_bytes(last, 2) + node_bytes(node, 2) for last in restated)
    return 2 * channels + 2 * node_bytes(node, names=3) + muls + reshapes


def _add_scales(scope: Scope, dequantize: NodeDef, scales: Floats) -> NodeDef:
    stored_kernel = scope.nodes[node_name(dequantize.input[0])]
    return add_constant(scope, dequantize.name + SCALES_SUFFIX, scales, stored_kernel)


def _narrow_scales(scope: Scope, node: NodeDef, scales: Floats) -> None:
    is_exact = np.array_equal(scales, FLOAT16.rounded(scales))
    if is_exact and 2 * scales.size > cast_overhead(scope, node):
        store_behind_cast(scope, node, Constant(scope.graph, node), FLOAT16)


def unscale_kernels(graph: Graph, is_wanted: Callable[[str], bool]) -> None:
    """Multiplies the scales back into widened kernels, for a text graph that lacks the Muls.

    The kernels get their old names back. The Muls stay in the graph, and multiply by one.
    """
    scope, walker, evaluator = graph.main, Walker(graph), ConstantEvaluator(graph.main)
    for node in (node for node in scope.with_op("Identity") if is_wanted(node.name)):
        kernel = scope.constant(scope.nodes.get(node.name + NORMALIZED_SUFFIX))
        scales = evaluator.value(node.name + SCALES_SUFFIX)
        if kernel and kernel.dtype == "float32" and scales is not None:
            layout = UsedConstant(scope, kernel, walker.uses(scope, node.name)).layouts[0]
            make_constant(scope, node, kernel.values() * scales.reshape(layout.channel_shape))
            make_constant(scope, scope.nodes[node.name + SCALES_SUFFIX], np.ones_like(scales))
    scope.remove({n for n in scope.nodes if n.endswith(NORMALIZED_SUFFIX) and not scope.is_read(n)})
