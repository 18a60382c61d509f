"""An ONNX file as a model."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import onnx
import onnx_ir as ir

from graphhalf.core.data_files import ExternalData
from graphhalf.core.file_kinds import ONNX_FILE
from graphhalf.core.model import BuiltModel
from graphhalf.core.plan import Choice, Plan
from graphhalf.core.releases import KnownFault
from graphhalf.core.running import Probe, RuntimeHints
from graphhalf.core.signature import Signature
from graphhalf.core.weight import Weight
from graphhalf.onnx.cuts import OnnxCuts
from graphhalf.onnx.opencv.compatibility import compatibility_of
from graphhalf.onnx.optional_inputs import inputs_with_defaults
from graphhalf.onnx.probe import OnnxProbe
from graphhalf.onnx.signature import sources_of, with_inner_layers
from graphhalf.onnx.slimming import likely_saving, shorten_names, slim
from graphhalf.onnx.storage.decoders import Decoders
from graphhalf.onnx.storage.forms import FORM_OF_CODEC, notes_on_unpacking
from graphhalf.onnx.values import graphs_of, values_of
from graphhalf.onnx.weights import OnnxWeight, find_weights
from graphhalf.onnx.writing import Serialized
from graphhalf.precision.codecs import CODECS, FLOAT32
from graphhalf.support.globs import matches
from graphhalf.support.progress import Progress, no_progress, tracked

_READS_NO_DATA_FILE = KnownFault(
    None, "it cannot read a data file", False, "Get the model under 2 GB, as --dtype uint8 may."
)


class OnnxModel:
    """An ONNX model as a `Model`: it finds its weights, and builds itself by a plan."""

    fixed_overhead = 0
    undecodable_weights: Sequence[str] = ()

    def __init__(
        self,
        model: ir.Model,
        signature: Signature | None = None,
        channels_first: Collection[str] = (),
        optional_inputs: Collection[str] | None = None,
    ) -> None:
        """`channels_first` are the inputs that are NHWC in the model that it was made from.

        `optional_inputs` names the inputs that must keep their defaults. Without it, those are
        all the inputs that have one.
        """
        self.optional_inputs = inputs_with_defaults(model.graph)
        if optional_inputs is not None:
            self.optional_inputs &= frozenset(optional_inputs)
        self.model, self.signature, self.channels_first = model, signature, channels_first
        self.remedy: str | None = None
        """What to change in the model that it was made from, if OpenCV cannot run it."""
        self.is_slim = False
        self.hints = RuntimeHints(
            ONNX_FILE, channels_first.__contains__, with_inner_layers, cuts=OnnxCuts
        )

    @cached_property
    def weights(self) -> Sequence[OnnxWeight]:
        defaults = self._defaults()
        return [
            _as_default(weight) if weight.value in defaults else weight
            for weight in find_weights(self.model)
            if weight.stored_as is FLOAT32
        ]

    @cached_property
    def narrow_weights(self) -> Sequence[Weight]:
        defaults = self._defaults()
        return [
            weight
            for weight in find_weights(self.model)
            if weight.stored_as is not FLOAT32 and defaults.isdisjoint(sources_of([weight.value]))
        ]

    @property
    def op_counts(self) -> Counter[str]:
        """The number of nodes of each op, with those in branches, loops and functions."""
        return Counter(node.op_type for graph in graphs_of(self.model) for node in graph)

    @property
    def known_ops(self) -> set[str]:
        return {*self.op_counts, *(schema.name for schema in onnx.defs.get_all_schemas())}

    def slimmed(self, keep: Sequence[str]) -> "OnnxModel":
        """Its weights answer to their earlier names too."""
        own = {w.value.name or "": w for w in self.weights}
        kept = [
            name for name, w in own.items() if any(matches(x, keep) for x in (w.name, *w.aliases))
        ]
        merged = slim(model := self.model.clone(), kept, self.optional_inputs)
        copy = OnnxModel(model, self.signature, self.channels_first)
        copy.remedy, copy.is_slim = self.remedy, True

        def as_before(weight: OnnxWeight) -> OnnxWeight:
            names = sorted(merged[weight.value.name or ""])
            aliases = [*names, *(x for name in names if name in own for x in own[name].aliases)]
            earlier = own.get(weight.name, weight) if self.signature else weight
            return replace(
                weight, aliases=(*aliases, *earlier.aliases), ops=earlier.ops, role=earlier.role
            )

        copy.weights = [*map(as_before, copy.weights)]
        return copy

    def probe(self, weights: Sequence[Weight]) -> Probe:
        own = [weight for weight in weights if isinstance(weight, OnnxWeight)]
        return OnnxProbe(self.model, self.hints.takes_channels_first, own)

    def size_with(self, plan: Plan) -> int:
        return Serialized(self._carry_out(plan)).size

    def build(
        self, plan: Plan, *, may_edit_in_place: bool = False, progress: Progress = no_progress
    ) -> BuiltModel:
        model = self._carry_out(plan, may_edit_in_place, progress)
        compatibility = compatibility_of(model, self.channels_first, self.remedy)
        saving = 0 if self.is_slim else likely_saving(model, plan)
        old_names = shorten_names(model) if self.is_slim else {}
        hints = replace(self.hints, old_names=old_names, compatibility=compatibility)
        data, notes = Serialized(model), tuple(notes_on_unpacking(plan))
        built = BuiltModel(plan, data.size, data.write, hints, notes=notes, slim_saving=saving)
        return _with_data_file(built, data) if data.needs_data_file else built

    def _carry_out(
        self, plan: Plan, may_edit_in_place: bool = False, progress: Progress = no_progress
    ) -> ir.Model:
        model, changes = self.model, {_value_of(each): each for each in plan if each.is_change}
        # A narrow weight is decoded through its nodes, up to the moment that it is written.
        if not may_edit_in_place or any(
            each.weight.stored_as is not FLOAT32 for each in changes.values()
        ):
            copies = dict(zip(values_of(model), values_of(model := model.clone()), strict=True))
            changes = {copies[value]: choice for value, choice in changes.items()}
        nodes = Decoders(model)
        # An old export lists its weights as inputs. Taking them off one by one would be quadratic.
        inputs = model.graph.inputs
        inputs[:] = [x for x in inputs if x not in changes or changes[x].weight.is_input_default]
        for value, choice in tracked([*reversed(changes.items())], "Building", progress):
            if choice.weight.is_input_default:  # only a plan file can ask for this
                value.const_value = ir.tensor(choice.decoded().reshape(choice.weight.shape))
            else:
                nodes.begin(value)
                nodes.finish(FORM_OF_CODEC[choice.codec].write(nodes, choice))
        return model

    def _defaults(self) -> set[ir.Value]:
        return {value for value in self.model.graph.inputs if value.name in self.optional_inputs}


def _value_of(choice: Choice) -> ir.Value:
    assert isinstance(choice.weight, OnnxWeight)
    return choice.weight.value


def _with_data_file(built: BuiltModel, data: Serialized) -> BuiltModel:
    """OpenCV 4 reads no external data, whatever the model's nodes are."""
    known = built.hints.compatibility
    faults = {**known.faults, **dict.fromkeys(("4.10", "4.14"), _READS_NO_DATA_FILE)}
    return replace(
        built,
        hints=replace(built.hints, compatibility=replace(known, faults=faults)),
        external_data=ExternalData(data.data_pieces, data.without_data),
    )


def _as_default(weight: OnnxWeight) -> OnnxWeight:
    """A default has the type of its input, so no narrower storage can hold it."""
    reason = "it is the default of an optional input"
    barred = {codec: reason for codec in CODECS.values() if codec is not FLOAT32}
    return replace(weight, barred=barred, is_input_default=True)
