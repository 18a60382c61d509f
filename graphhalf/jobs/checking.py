"""Running a built model before it is committed."""

from graphhalf.core.model import BuiltModel, Model
from graphhalf.core.plan import Plan
from graphhalf.jobs.destination import Destination
from graphhalf.jobs.summary import Outcome
from graphhalf.precision.codecs import FLOAT32
from graphhalf.sources.source import Source
from graphhalf.support.progress import Progress
from graphhalf.verification.blame import add_failure_cause
from graphhalf.verification.images import as_python
from graphhalf.verification.samples import is_flag
from graphhalf.verification.setting_up import CheckSettings, make_verifier
from graphhalf.verification.verifier import is_numeric_failure


class Checker:
    """Builds a model by any plan, writes it as a draft, and compares that with the original."""

    def __init__(
        self,
        source: Source,
        model: Model,
        settings: CheckSettings,
        destination: Destination,
        progress: Progress,
    ) -> None:
        self.source, self.model, self.destination = source, model, destination
        self.progress = progress
        self.verifier = make_verifier(source.reference(model.signature), settings, progress)

    def build_and_check(self, plan: Plan, *, find_cause: bool = True) -> Outcome:
        """`find_cause` has the weights that cause a failure named, which takes more runs."""
        built, verifier = self.model.build(plan), self.verifier
        file = self.destination.stage(built, self.progress)
        result = verifier.verify(file, self.progress)
        if find_cause and is_numeric_failure(result):
            narrowed = [each for each in built.plan if each.is_change and each.codec is not FLOAT32]
            changed = {choice.weight.name: choice.decoded() for choice in narrowed}
            result = add_failure_cause(result, verifier, file, self.model, changed, self.progress)
        return Outcome(built, result, preprocessing=self._preprocessing(built))

    def _preprocessing(self, built: BuiltModel) -> tuple[str, ...]:
        """Lines of Python that prepare an image for OpenCV as the check did."""
        if (steps := self.verifier.steps) is None:
            return ()
        original = self.verifier.original
        image = next(tensor for tensor in original.signature.inputs if not is_flag(tensor))
        return as_python(image, original.is_channels_last(image.name), built.hints, steps)
