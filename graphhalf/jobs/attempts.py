"""Trying a model before it is committed."""

from collections.abc import Callable

from graphhalf.core.model import Built, Model
from graphhalf.core.plan import Plan
from graphhalf.jobs.accounting import Outcome
from graphhalf.jobs.budgets import within_error, within_size
from graphhalf.jobs.destination import Destination
from graphhalf.jobs.formats import Format
from graphhalf.jobs.opening import Opened
from graphhalf.jobs.trials import make_trial
from graphhalf.options import ShrinkOptions
from graphhalf.planning.selection import Selection
from graphhalf.precision.codecs import FLOAT32
from graphhalf.support.progress import Progress
from graphhalf.verification.blame import explained
from graphhalf.verification.images import as_python
from graphhalf.verification.samples import is_flag
from graphhalf.verification.trial import Trial, is_numeric_failure

_FEWEST_FOR_A_BUDGET = 16


def attempt(
    original: Opened,
    model: Model,
    selection: Selection,
    make_plan: Callable[[], Plan],
    destination: Destination,
    options: ShrinkOptions,
    progress: Progress,
) -> Outcome:
    """`make_plan` serves unless a budget is given."""
    reference = original.reference(model.signature)
    fewest = _FEWEST_FOR_A_BUDGET if options.budget_flag else 1
    trial = make_trial(reference, destination.format, options, progress, fewest)
    if options.max_error:
        outcome = within_error(model, selection, trial, destination, options, progress)
    elif options.budget_flag:
        outcome = within_size(
            model, selection, trial, destination, options, original.size, progress
        )
    else:
        outcome = _checked(model, model.build(make_plan()), trial, destination, progress)
    if trial.steps is None:
        return outcome
    image = next(tensor for tensor in reference.signature.inputs if not is_flag(tensor))
    is_transposed = outcome.built.loading.takes_channels_first(image.name)
    channels_last, is_onnx = (
        reference.is_channels_last(image.name),
        destination.format == Format.ONNX,
    )
    lines = as_python(image, channels_last, is_transposed, is_onnx, trial.steps)
    return outcome._replace(preprocessing=lines)


def _checked(
    model: Model, built: Built, trial: Trial, destination: Destination, progress: Progress
) -> Outcome:
    result = trial.judge(file := destination.stage(built, progress), progress)
    if is_numeric_failure(result):
        narrowed = [c for c in built.plan if c.is_change and c.codec is not FLOAT32]
        changed = {choice.weight.name: choice.decoded() for choice in narrowed}
        result = explained(result, trial, file, model, changed, progress)
    return Outcome(built, result)
