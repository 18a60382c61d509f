"""Storing a weight in 8 bits: a quint8 Const behind a Dequantize, with per-channel scales."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphhalf.core.plan import Choice
from graphhalf.graphdef.ir.editing import add_constant
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import DT_QUINT8, NodeDef
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.ir.tensors import store
from graphhalf.graphdef.opencv import scale_sites
from graphhalf.graphdef.opencv.deployment import Deployment
from graphhalf.graphdef.opencv.scale_sites import MulAfterOps
from graphhalf.graphdef.shapes.folding import ConstantEvaluator
from graphhalf.graphdef.storage import scaling
from graphhalf.graphdef.storage.draft import Draft, node_bytes
from graphhalf.graphdef.storage.fake_quant import trained_grid
from graphhalf.graphdef.storage.placement import (
    IntoBatchNorm,
    IntoFactor,
    MulOnKernel,
    Placement,
    find_fold,
)
from graphhalf.graphdef.weights.finding import UsedConstant
from graphhalf.graphdef.weights.walker import Walker
from graphhalf.precision.codecs import UINT8, Rounding
from graphhalf.precision.floats import Array
from graphhalf.precision.grid import Grid
from graphhalf.support.globs import matches
from graphhalf.support.wire import Payload


class _Scales(NamedTuple):
    placement: Placement | None = None
    in_own_text_graph: Placement | None = None
    trained_grid: Grid | None = None


class DequantizeForm:
    """Stores a weight as a quint8 Const behind a Dequantize, and places its channels' scales."""

    def __init__(self, graph: Graph, deployment: Deployment) -> None:
        self._graph, self._deployment = graph, deployment
        self._scales: dict[str, _Scales] = {}

    def rounding(self, used: UsedConstant) -> Rounding:
        """Returns how the weight is quantized: per tensor, per channel or on a trained grid."""
        scales = self._scales_of(used)
        return Rounding(used.layouts[0], scales.placement is not None, scales.trained_grid)

    def scale_takers(self, used: UsedConstant) -> tuple[str, ...]:
        """Returns the names of the Consts into which the weight's scales will be folded."""
        vectors = scaling.changed_vectors(self._scales_of(used).placement)
        return tuple(map(used.scope.qualified, vectors))

    def overhead(self, used: UsedConstant) -> int:
        node, (placement, _, grid) = used.constant.node, self._scales_of(used)
        size = 2 * node_bytes(node, names=1) + node_bytes(node, names=4)
        if placement:
            channels = used.layouts[0].channels
            size += scaling.scaling_overhead(used.scope, node, placement, channels)
            if grid:  # trained scales stay float32
                size += 2 * channels
        return size

    def store(self, draft: Draft, used: UsedConstant, choice: Choice) -> Choice:
        scope, (placement, in_text, _) = draft.graph.scopes[used.scope.name], self._scales_of(used)
        grid = UINT8.grid(choice.weight.values(), choice.rounding())
        dequantize = _store_codes(scope, scope.nodes[used.constant.node.name], choice, grid)
        if grid.scales is None or placement is None:
            return choice
        if isinstance(placement, MulOnKernel):
            scales = grid.scales.reshape(grid.layout.channel_shape)
            scaling.multiply_kernel(scope, dequantize, scales)
        elif isinstance(placement, MulAfterOps):
            text = draft.own_text_graph
            in_config = None
            if text and isinstance(in_text, MulAfterOps):
                in_config = (text.main, in_text)
            scaling.multiply_after_ops(scope, dequantize, grid.scales, placement, in_config)
        else:
            scaling.fold_scales(scope, placement, grid.scales)
            scaling.rename_scaled_nodes(scope, placement)
            if draft.own_text_graph and isinstance(in_text, IntoBatchNorm | IntoFactor):
                scaling.rename_scaled_nodes(draft.own_text_graph.main, in_text)
            draft.rescaled.update(self.scale_takers(used))
        return choice

    def _scales_of(self, used: UsedConstant) -> _Scales:
        if used.name not in self._scales:
            is_plain = used.scope.function is None and not self._deployment.own_text_graph
            if (
                used.role == "computed_kernel"
                and is_plain
                and (grid := trained_grid(used, used.layouts[0], self._evaluator))
            ):
                scales = _Scales(None if grid.scales is None else MulOnKernel(), None, grid)
            else:
                scales = self._place(used) if used.layouts[0].channels > 1 else _Scales()
            self._scales[used.name] = scales
        return self._scales[used.name]

    def _place(self, used: UsedConstant) -> _Scales:
        """Returns the cheapest placement of the scales that suits the graph and any text graph."""
        scope, uses, name = used.scope, used.uses, used.constant.node.name
        channels, outputs = used.layouts[0].channels, self._deployment.outputs
        fold = muls = None
        # A function's caller could use the kernel in any way.
        if len(used.layouts) == 1 and not any(map(scope.returned_as, (name, *used.aliases))):
            fold = find_fold(scope, uses, channels, outputs)
            muls = scale_sites.find_mul_sites(scope, uses, channels, outputs)
        if any(self._is_kept(scope, vector) for vector in scaling.changed_vectors(fold)):
            fold = None

        if (own := self._deployment.own_text_graph) and self._deployment.reads(used.name):
            net_uses = self._net_walker.uses(own.net, name)
            if fold and fold == (net_fold := find_fold(own.net, net_uses, channels, outputs)):
                return _Scales(fold, net_fold)
            net_muls = scale_sites.find_mul_sites(own.net, net_uses, channels, outputs)
            return _Scales(muls, net_muls) if muls and net_muls else _Scales()
        if fold or muls:
            return _Scales(fold or muls)
        is_seen = scope.function is None and scale_sites.reaches_opencv_as_stored(uses)
        return _Scales(None if is_seen else MulOnKernel())

    def _is_kept(self, scope: Scope, name: str) -> bool:
        names = [scope.qualified(name), *self._deployment.aliases_of(name)]
        while (edge := scope.only_reader(name)) and edge.node.op == "Identity":
            names.append(name := edge.node.name)
        return any(matches(each, self._deployment.keep) for each in names)

    @cached_property
    def _evaluator(self) -> ConstantEvaluator:
        return ConstantEvaluator(self._graph.main)

    @cached_property
    def _net_walker(self) -> Walker:
        assert self._deployment.own_text_graph
        return Walker(self._deployment.own_text_graph.net.graph)


def _store_codes(scope: Scope, node: NodeDef, choice: Choice, grid: Grid) -> NodeDef:
    """Stores the codes, and returns their Dequantize.

    The Dequantize takes the Const's name, by which a text graph finds it.

    Its range is a whole number of steps from zero, so no runtime has to round it.
    """

    def codes() -> Iterator[Array]:
        yield (choice.encoded().codes.astype(np.int16) - grid.lowest).astype(np.uint8).reshape(-1)

    name = node.name
    store(scope.graph, node, "quint8", Payload(choice.weight.count, codes))
    bounds = [
        add_constant(scope, f"{name}/{end}", np.asarray(grid.step * np.float32(level)), node)
        for end, level in (("min", grid.lowest), ("max", grid.highest))
    ]
    dequantize = scope.take_over(node, f"{name}/uint8", "Dequantize", *map(scope.reference, bounds))
    dequantize.attr["T"].type = DT_QUINT8
    dequantize.attr["mode"].s = b"MIN_FIRST"
    return dequantize
