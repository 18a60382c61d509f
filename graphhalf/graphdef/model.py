"""A frozen graph as a model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from graphhalf.core.dataflow import Dataflow, Operation
from graphhalf.core.model import BuiltModel
from graphhalf.core.plan import Plan
from graphhalf.core.running import ModelFile, Probe
from graphhalf.core.signature import Signature
from graphhalf.core.weight import LayerInput, Weight
from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.opencv import importer, standalone, text_file
from graphhalf.graphdef.opencv.deployment import Deployment
from graphhalf.graphdef.opencv.loading import choose_route, notes_on_batches, runtime_hints_of
from graphhalf.graphdef.probe import TensorFlowProbe
from graphhalf.graphdef.slim_saving import likely_saving
from graphhalf.graphdef.storage.cast import CastForm
from graphhalf.graphdef.storage.dequantize import DequantizeForm
from graphhalf.graphdef.storage.draft import Draft, StorageForm
from graphhalf.graphdef.storage.scaling import unscale_kernels
from graphhalf.graphdef.storage.widening import (
    NarrowWeight,
    find_narrow_weights,
    undecodable_weights,
    widen,
)
from graphhalf.graphdef.weights.dataflow import dataflow_of
from graphhalf.graphdef.weights.finding import UsedConstant, find_weights
from graphhalf.graphdef.weights.requirements import requirements_of
from graphhalf.graphdef.weights.walker import Walker
from graphhalf.precision.codecs import CODECS, FLOAT32, HALVES, UINT8, Codec, Rounding
from graphhalf.precision.floats import Floats
from graphhalf.precision.guard import PrecisionRequirement
from graphhalf.support.progress import Progress, no_progress, tracked
from graphhalf.support.text import listed

_LARGEST_FOLDED = 10 * 2**20
_WITHOUT_A_FORM = {
    codec: "a .pb takes at least a byte a value" for codec in CODECS.values() if codec.bits < 8
}


class GraphDefModel:
    """The `Model` of a frozen graph."""

    signature: Signature | None = None

    def __init__(self, graph: Graph, deployment: Deployment, path: Path | None = None) -> None:
        """`path` is a binary file that holds the same graph."""
        self.graph, self.deployment, self._path = graph, deployment, path
        self.fixed_overhead = standalone.FUNCTION_BYTES if deployment.standalone else 0
        self._levels = DequantizeForm(graph, deployment)
        # In the order of storing: a kernel's scales can change vectors that are then narrowed.
        self._forms: dict[Codec, StorageForm] = {UINT8: self._levels}
        self._forms |= {codec: CastForm(codec, deployment) for codec in HALVES.values()}

    @cached_property
    def weights(self) -> Sequence[Weight]:
        walker, dataflow = Walker(self.graph), dataflow_of(self.graph)
        shared = cache(lambda value: value)  # one copy of what many weights have in common
        return [
            _GraphWeight(
                name=used.name,
                layout=shared(used.layouts[0]),
                stored_bytes=used.constant.stored_bytes,
                role=used.role,
                ops=shared(used.ops),
                aliases=used.aliases + self.deployment.aliases_of(used.name),
                barred=self._barred(used),
                used=used,
                forms=self._forms,
                levels=self._levels,
                walker=walker,
                flow=dataflow,
            )
            for used in find_weights(self.graph)
        ]

    @cached_property
    def narrow_weights(self) -> Sequence[Weight]:
        return list(find_narrow_weights(self.graph))

    @property
    def undecodable_weights(self) -> Sequence[str]:
        return undecodable_weights(self.graph)

    @property
    def known_ops(self) -> set[str]:
        present = (node.op for scope in self.graph.scopes.values() for node in scope.node_list)
        return {*present, *ops.KERNEL_POSITIONS, *ops.CARRIERS, *ops.BATCH_NORMS, *importer.LAYERS}

    def probe(self, weights: Sequence[Weight]) -> Probe:
        return TensorFlowProbe(self.graph, weights)

    def size_with(self, plan: Plan) -> int:
        return self._carry_out(plan)[0].graph.serialized(any_size=True).size

    def build(
        self, plan: Plan, *, may_edit_in_place: bool = False, progress: Progress = no_progress
    ) -> BuiltModel:
        draft, plan, warnings = self._carry_out(plan, may_edit_in_place, progress)
        main, edited = draft.graph.main, draft.own_text_graph
        old_names: dict[str, str] = {}
        if slimming := self.deployment.slimming:
            from graphhalf.graphdef.slimming import shorten_names  # seldom needed

            old_names = shorten_names(draft.graph, slimming, edited.main if edited else None)
        route = choose_route(main, self.deployment, edited)
        text = text_file.render(route.text_graph.proto) if route.text_graph else None
        compatibility = route.findings.as_compatibility(route.remedy, old_names)
        hints = runtime_hints_of(main, self.deployment)
        data = draft.graph.serialized()
        return BuiltModel(
            plan=plan,
            size=data.size,
            write=data.write,
            hints=replace(hints, old_names=old_names, compatibility=compatibility),
            text_graph=text,
            notes=(*route.notes, *notes_on_batches(route.findings), *_notes_on_speed(plan)),
            warnings=tuple(warnings),
            is_copy=not any(choice.is_change for choice in plan) and draft.graph.is_as_read,
            slim_saving=0 if slimming else likely_saving(main, plan, self.deployment),
        )

    def file(self, scratch: Path, text_graph: Path | None) -> ModelFile:
        """Returns the graph as a binary file, which is written to `scratch` if there is none."""
        if (path := self._path) is None:
            with (path := scratch / "model.pb").open("wb") as stream:
                self.graph.serialized().write(stream)
        return ModelFile(path, text_graph, runtime_hints_of(self.graph.main, self.deployment))

    @cached_property
    def _loads_alone(self) -> bool:
        """True with --standalone, and for a graph with branches, which no text graph can hold."""
        return self.deployment.standalone or bool(self.graph.main.with_op(*ops.FRAME_STARTS))

    def _barred(self, used: UsedConstant) -> Mapping[Codec, str]:
        barred = importer.barred_storage(used.scope, used.uses, self._loads_alone)
        return _WITHOUT_A_FORM | barred if barred else _WITHOUT_A_FORM

    def _carry_out(
        self, plan: Plan, may_edit_in_place: bool = False, progress: Progress = no_progress
    ) -> tuple[Draft, Plan, list[str]]:
        own = self.deployment.own_text_graph
        changes, done = [choice for choice in plan if choice.is_change], {}
        # Levels are worked out from the graph as it was, up to the moment that they are written.
        in_place = may_edit_in_place and all(choice.codec in HALVES.values() for choice in changes)
        graph = self.graph if in_place and not self.deployment.slimming else self.graph.copy()
        draft = Draft(graph, own.graph.copy() if own else None)
        order = {codec: position for position, codec in enumerate(self._forms)}
        changes.sort(key=lambda choice: order.get(choice.codec, 0))
        for choice in tracked(changes, "Building", progress):
            if isinstance(choice.weight, _GraphWeight):
                done[choice] = self._forms[choice.codec].store(draft, choice.weight.used, choice)
        narrow = [choice.weight for choice in changes if isinstance(choice.weight, NarrowWeight)]
        warnings = widen(draft.graph, narrow)
        if narrow and own:
            unscale_kernels(draft.graph, self.deployment.reads)
        return draft, tuple(done.get(choice, choice) for choice in plan), warnings


def _notes_on_speed(plan: Plan) -> Iterator[str]:
    narrowed = (choice.weight for choice in plan if choice.codec is not FLOAT32)
    if names := [each.name for each in narrowed if FLOAT32.size(each.count) > _LARGEST_FOLDED]:
        yield (
            f"TensorFlow widens a weight of over 10 MiB on every call, which slows it: "
            f"{listed(names)}. OpenCV does so once. To serve with TensorFlow, --keep those."
        )


@dataclass(frozen=True, eq=False, kw_only=True, slots=True)
class _GraphWeight(Weight):
    used: UsedConstant
    forms: Mapping[Codec, StorageForm]
    levels: DequantizeForm
    walker: Walker
    flow: Dataflow
    _requirements: tuple[PrecisionRequirement, ...] | None = None

    def chunks(self) -> Iterable[Floats]:
        return self.used.constant.chunks()

    def overhead(self, codec: Codec) -> int:
        return self.forms[codec].overhead(self.used)

    def rounding(self) -> Rounding:
        return self.levels.rounding(self.used)

    def requirements(self) -> Iterable[PrecisionRequirement]:
        requirements = self._requirements
        if requirements is None:  # a search asks often, and the walk has a limit
            requirements = tuple(dict.fromkeys(requirements_of(self.walker, self.used.uses)))
            object.__setattr__(self, "_requirements", requirements)
        return requirements

    def dataflow(self) -> Dataflow:
        return self.flow

    def operation(self) -> Operation:
        return self.flow.operations[self.used.scope.name, self.used.constant.node.name]

    @property
    def is_table(self) -> bool:
        return not ops.LOOKUPS.isdisjoint(self.ops)

    def layer_inputs(self) -> tuple[LayerInput, ...]:
        return self.used.layer_inputs

    def scale_takers(self) -> tuple[str, ...]:
        return self.levels.scale_takers(self.used)
