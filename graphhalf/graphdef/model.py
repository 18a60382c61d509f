"""A frozen graph as the target: a plan becomes Casts and Dequantize nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from graphhalf.core.model import Built
from graphhalf.core.plan import Choice, Plan
from graphhalf.core.running import Probe
from graphhalf.core.signature import Signature
from graphhalf.core.weight import Weight
from graphhalf.graphdef.folding import ConstantEvaluator
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.opencv import importer, standalone
from graphhalf.graphdef.opencv.loading import prepare_for_opencv
from graphhalf.graphdef.opencv.own_text_graph import Config
from graphhalf.graphdef.scopes import Scope
from graphhalf.graphdef.storage import forms, placement, scaling
from graphhalf.graphdef.storage.fake_quant import trained_grid
from graphhalf.graphdef.storage.placement import MulAfterOps, MulOnKernel, Placement
from graphhalf.graphdef.tensors import Constant
from graphhalf.graphdef.walker import Walker
from graphhalf.graphdef.weights import Found, find_weights
from graphhalf.precision.guard import hazard_of, in_chunks
from graphhalf.runtimes.tensorflow import TensorFlowProbe


@dataclass(frozen=True)
class _Site:
    """Where a weight is in the graph, and where its 8-bit scales would go."""

    scope: str
    node: str
    scales: Placement | None
    scales_in_config: MulAfterOps | None


class FrozenTarget:
    signature: Signature | None = None

    def __init__(
        self,
        scopes: dict[str, Scope],
        *,
        standalone: bool = False,
        config: Config | None = None,
        outputs: frozenset[str] = frozenset(),
        with_8_bits: bool = True,
    ) -> None:
        """`outputs` are nodes whose values must not change, besides those that nothing reads."""
        self._scopes, self._standalone, self._config = scopes, standalone, config
        self._outputs, self._with_8_bits = outputs, with_8_bits
        self._sites: dict[str, _Site] = {}
        self.weights = [self._describe(found) for found in find_weights(scopes)]

    @property
    def fixed_overhead(self) -> int:
        return standalone.FUNCTION_BYTES if self._standalone else 0

    def vectors_changed_by(self, weight: Weight) -> list[str]:
        """The weights that take this kernel's scales when it is stored in 8 bits."""
        site = self._sites[weight.name]
        return [self._scopes[site.scope].qualified(n) for n in scaling.changed_vectors(site.scales)]

    def size_of(self, plan: Plan) -> int:
        return self._rewrite(plan, None)[0].graph.serialized().size

    def build(self, plan: Plan) -> Built:
        config = self._config.graph.copy().main if self._config else None
        main, plan = self._rewrite(plan, config)
        new_config = None
        if config and self._config and config.graph.proto != self._config.graph.proto:
            new_config = config.graph
        source = self._scopes[""].graph
        return finish_graph(source, main, plan, self._standalone, self._config, new_config)

    def probe(self, weights: Sequence[Weight]) -> Probe:
        return TensorFlowProbe(self._scopes, weights)

    def _rewrite(self, plan: Plan, config: Scope | None) -> tuple[Scope, Plan]:
        scopes = self._scopes[""].graph.copy().scopes
        # 8-bit kernels go first, since their scales can change vectors that are then narrowed.
        changed = set()
        for choice in (choice for choice in plan if choice.storage == "uint8"):
            self._store_as_uint8(scopes, config, choice)
            changed.update(self.vectors_changed_by(choice.weight))
        plan = tuple(self._store_as_half(scopes, c, c.weight.name in changed) for c in plan)
        return scopes[""], plan

    def _describe(self, found: Found) -> Weight:
        scope, node, layouts = found.scope, found.constant.node, found.layouts
        scales: Placement | None = None
        in_config = grid = None
        half = uint8 = forms.half_overhead(scope, node)
        if self._with_8_bits:
            uint8 = forms.uint8_overhead(node)
            if found.role == "computed_kernel" and scope.function is None and not self._config:
                grid = trained_grid(found, layouts[0], self._evaluator)
            if grid and grid.scales is not None:
                scales, uint8 = MulOnKernel(), uint8 + 2 * grid.scales.size  # they stay float32
            elif not grid and layouts[0].channels > 1:
                scales, in_config = self._place_scales(found, layouts[0].channels)
            if scales:
                uint8 += scaling.scaling_overhead(scope, node, scales, layouts[0].channels)
        self._sites[found.name] = _Site(scope.name, node.name, scales, in_config)
        return Weight(
            name=found.name,
            layout=layouts[0],
            stored_bytes=found.constant.stored_bytes,
            chunks=found.constant.chunks,
            role=found.role,
            ops=found.ops,
            overhead={"float16": half, "bfloat16": half, "uint8": uint8},
            per_channel=scales is not None,
            trained_grid=grid,
            taps=found.taps if self._with_8_bits else (),
            aliases=found.aliases,
            barred=importer.barred_storage(scope, found.uses),
        )

    def _place_scales(
        self, found: Found, channels: int
    ) -> tuple[Placement | None, MulAfterOps | None]:
        """The cheapest place that is right for the graph, and for the user's text graph too."""
        scope, uses, name = found.scope, found.uses, found.constant.node.name
        fold = muls = None
        # A function's caller could use the kernel in any way.
        is_returned = any(scope.returned_as(n) for n in (name, *found.aliases))
        if len(found.layouts) == 1 and not is_returned:
            fold = placement.find_fold(scope, uses, channels, self._outputs)
            muls = placement.find_mul_sites(scope, uses, channels)

        if self._net and scope.function is None and self._net[0].is_read(name):
            net, walker = self._net
            net_uses = walker.uses(net, name)
            if fold and fold == placement.find_fold(net, net_uses, channels, self._outputs):
                return fold, None
            net_muls = placement.find_mul_sites(net, net_uses, channels)
            return (muls, net_muls) if muls and net_muls else (None, None)
        if fold or muls:
            return fold or muls, None
        is_seen = scope.function is None and placement.reaches_opencv_as_stored(uses)
        return (None if is_seen else MulOnKernel()), None

    @cached_property
    def _evaluator(self) -> ConstantEvaluator:
        return ConstantEvaluator(self._scopes[""])

    @cached_property
    def _net(self) -> tuple[Scope, Walker] | None:
        if self._config is None:
            return None
        net = self._config.with_constants(self._scopes[""])
        return net, Walker({"": net})

    def _store_as_uint8(
        self, scopes: dict[str, Scope], config: Scope | None, choice: Choice
    ) -> None:
        weight, site = choice.weight, self._sites[choice.weight.name]
        scope, grid = scopes[site.scope], weight.grid(weight.values())
        dequantize = forms.store_as_uint8(
            scope, scope.nodes[site.node], grid, lambda: choice.levels(weight.values(), grid)
        )
        if grid.scales is None or site.scales is None:
            return
        if isinstance(site.scales, MulOnKernel):
            scales = grid.scales.reshape(weight.layout.channel_shape)
            scaling.multiply_kernel(scope, dequantize, scales)
        elif isinstance(site.scales, MulAfterOps):
            places = site.scales_in_config
            in_config = (config, places) if config and places else None
            scaling.multiply_after_ops(scope, dequantize, grid.scales, site.scales, in_config)
        else:
            scaling.fold_scales(scope, site.scales, grid.scales)

    def _store_as_half(self, scopes: dict[str, Scope], choice: Choice, is_changed: bool) -> Choice:
        if choice.storage != "float16" and choice.storage != "bfloat16":
            return choice
        site, chunks = self._sites[choice.weight.name], choice.weight.chunks
        scope = scopes[site.scope]
        constant = Constant(scope.graph, scope.nodes[site.node])
        if is_changed:
            values = constant.values()
            if hazard := hazard_of(values, choice.storage):
                detail = f"with its kernel's scales folded in, {hazard.detail}"
                return replace(choice, storage="float32", reason=hazard.kind, detail=detail)
            chunks = in_chunks(values)
        is_in_config = bool(self._net and self._net[0].is_read(site.node))
        forms.store_as_half(scope, constant, chunks, choice.storage, keep_name=is_in_config)
        return choice


def finish_graph(
    source: Graph,
    main: Scope,
    plan: Plan,
    is_standalone: bool,
    config: Config | None,
    new_config: Graph | None = None,
) -> Built:
    loading = prepare_for_opencv(main, is_standalone, config, new_config)
    is_changed = main.graph.proto != source.proto
    serialized = (main.graph if is_changed else source).serialized()
    return Built(plan, serialized.size, serialized.write, *loading, is_changed=is_changed)
