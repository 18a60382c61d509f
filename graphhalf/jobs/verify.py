"""The `verify` job: running an original and a shrunk file on the same inputs."""

from dataclasses import replace

from graphhalf.core.model import Model
from graphhalf.options import VerifyOptions
from graphhalf.request.building import verify_request
from graphhalf.results import Verification
from graphhalf.sources.inputs import ModelInput
from graphhalf.sources.pairs import open_pair
from graphhalf.support.files import StrPath, scratch_folder
from graphhalf.support.progress import Progress, check_progress, no_progress
from graphhalf.verification.blame import add_failure_cause, changed_weights
from graphhalf.verification.checking import is_numeric_failure, run_check
from graphhalf.verification.setting_up import make_verifier

_RENAMED = (
    "The weights have other names, as after --slim, so the cause cannot be traced. "
    "Shrink the model again with --verify."
)


def verify(
    original: StrPath,
    small: StrPath,
    options: VerifyOptions | None = None,
    progress: Progress = no_progress,
) -> Verification:
    """Compares the two models' outputs in each runtime that can run them.

    A model that fails gives a result whose `passed` is False. It raises if no check can be run.
    """
    check_progress(progress)
    models = ModelInput.at(original, "original"), ModelInput.at(small, "small")
    preparation, settings = verify_request(*models, options)
    with scratch_folder() as scratch:
        pair = open_pair(*models, preparation, scratch, progress)
        verifier = make_verifier(
            pair.original, settings, progress, pair.original.is_mixed_precision
        )
        result = run_check(verifier, pair.file, progress).result
        if is_numeric_failure(result) and (unrounded := pair.in_float32()):
            if not _share_names(unrounded, pair.shrunk):
                return replace(result, warnings=(*result.warnings, _RENAMED))
            changed = changed_weights(unrounded, pair.shrunk)
            return add_failure_cause(result, verifier, pair.file, unrounded, changed, progress)
    return result


def _share_names(original: Model, small: Model) -> bool:
    """Returns whether most of the narrow values can be traced to their weights."""
    names = {weight.name for weight in original.weights}
    return sum(w.count if w.name in names else -w.count for w in small.narrow_weights) >= 0
