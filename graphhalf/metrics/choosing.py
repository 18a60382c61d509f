"""Choosing the task of each output, and judging a model by those tasks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphhalf.errors import InputError, UsageError
from graphhalf.metrics import classification, embedding, image_to_image, segmentation
from graphhalf.metrics.detection import Detection
from graphhalf.metrics.list_heads import ListHead
from graphhalf.metrics.metric import Limits, NamedSample, Outputs
from graphhalf.metrics.relative_error import RelativeError, judged
from graphhalf.metrics.task import Clues, ImageInput, Task
from graphhalf.precision.floats import Array
from graphhalf.results import OutputCheck
from graphhalf.support.text import listed

_RECOGNIZERS: Mapping[str, Callable[[str, Array, Clues], Task | None]] = {
    "embed": embedding.recognize,
    "segment": segmentation.recognize,
    "classify": classification.recognize,
    "image": image_to_image.recognize,
}
"""The tasks that read one output, in the order in which they are tried."""
_SUSPECT_ACCURACY = 0.2
_PREPROCESSING = (
    "The original finds no confident box in the samples. The likely cause is their preprocessing: "
    "check --scale, --mean, --std and --swap-rb."
)


@dataclass(frozen=True, kw_only=True)
class TaskMetric(RelativeError):
    """Adds the figures of a task to the error of each output that has one."""

    image: ImageInput = ImageInput()  # noqa: RUF009
    stated: str | None = None
    """The value of `--task`."""
    detection: Detection | None = None
    """Set for a detector, whose other outputs then get no task."""
    has_labels: bool = False
    has_limit: bool = False
    """True if the user has given `--min-agreement`."""
    is_made_up: bool = False
    is_for_tolerance: bool = False
    """True if `errors` is to give only those that a check holds to its tolerance."""

    def tasks(self, original: Outputs) -> list[Task]:
        """Returns the tasks of these outputs."""
        if self.detection:
            return [self.detection] if original.keys() >= {*self.detection.outputs} else []
        clues = Clues(self.hints, self.image)
        kinds = [kind for kind in _RECOGNIZERS if self.stated in (None, kind)]
        if self.has_labels:
            kinds = [kind for kind in kinds if kind == "classify"]
        if tasks := _recognized(original, kinds, clues):
            return tasks
        # Whoever asks about the agreement of a model with one output must mean its classes.
        if self.stated is None and len(original) == 1 and (self.has_labels or self.has_limit):
            clues = clues._replace(hints=replace(self.hints, class_scores=original))
            return _recognized(original, kinds, clues)
        return _recognized(original, kinds, clues._replace(is_stated=True)) if self.stated else []

    def errors(self, original: Outputs, candidate: Outputs) -> Array:
        """A task adds its own errors. Those of a detector's head replace the plain ones."""
        tasks = self.tasks(original)
        if self.is_for_tolerance:
            tasks = list(filter(_gives_a_list, tasks))
        of_tasks = [error for task in tasks for error in task.errors(original, candidate)]
        replaced = self.detection.outputs if self.detection and of_tasks else ()
        others = {x: original[x] for x in self._compared(original) if x not in replaced}
        return np.array([*super().errors(others, candidate), *of_tasks])

    def compare(
        self, original: Outputs, candidate: Outputs, limits: Limits, samples: Sequence[NamedSample]
    ) -> list[OutputCheck]:
        names = self._compared(original)
        checks = {x: self.measure(x, original[x], candidate[x], samples) for x in names}
        for task in (task for task in self.tasks(original) if task.outputs[0] in checks):
            if _gives_a_list(task):
                checks |= self._of_a_list(task, checks, original, candidate)
            if all(checks[name].passed for name in task.outputs):
                check = replace(checks[task.outputs[0]], task=task.name, evidence=task.evidence)
                checks[check.name] = task.with_figures(check, original, candidate, samples)
        return [judged(check, limits) for check in checks.values()]

    def review(self, checks: Sequence[OutputCheck], samples: Sequence[NamedSample]) -> list[str]:
        names = listed(list(dict.fromkeys(check.name for check in checks)))
        if self.stated not in (None, "none") and not any(check.task for check in checks):
            remedy = "Name another output in --outputs, or leave --task out"
            if self.stated == "detect":
                remedy += ". From Python, decode_boxes can decode any head"
            raise UsageError(f"--task {self.stated} does not fit {names}. {remedy}.")
        if any(check.boxes and not check.boxes.count for check in checks):
            if self.has_limit:
                raise UsageError(f"--min-agreement cannot be measured. {_PREPROCESSING}")
            return [] if self.is_made_up else [f"{_PREPROCESSING} It was judged by its error."]
        unknown = f"and graphhalf sees none in {names}. Name one in --outputs, or give --task."
        if self.has_limit and all(check.agreement is None for check in checks):
            raise UsageError(
                f"--min-agreement needs class scores, masks, boxes or embeddings, {unknown}"
            )
        if not self.has_labels:
            return []
        if all(check.top1_agreement is None for check in checks):
            raise UsageError(f"--labels needs class scores, {unknown}")
        return _review_labels(checks, samples, names)

    def _compared(self, original: Outputs) -> list[str]:
        """Leaves out the lists that are fetched only so that real samples can be judged by them."""
        is_used = self.detection and not self.is_made_up
        read = self.detection.outputs if self.detection and is_used else ()
        return [x for x in original if x not in self.hints.only_for_boxes or x in read]

    def _of_a_list(
        self,
        task: Task,
        checks: Mapping[str, OutputCheck],
        original: Outputs,
        candidate: Outputs,
    ) -> dict[str, OutputCheck]:
        """Returns checks for a list of detections, whose length may change without harm."""
        error = max(task.errors(original, candidate))
        if not np.isfinite(error):
            return {}
        resized = (x for x in checks.values() if x.name in self.hints.unordered and not x.passed)
        names = [*task.outputs, *(x.name for x in resized if "shape" in (x.problem or ""))]
        return {name: OutputCheck(name, True, error, None, None, None) for name in names}


def _gives_a_list(task: Task) -> bool:
    return isinstance(task, Detection) and isinstance(task.head, ListHead)


def _recognized(original: Outputs, kinds: Sequence[str], clues: Clues) -> list[Task]:
    tasks: list[Task] = []
    for name, example in ((name, values[0]) for name, values in original.items()):
        if example.size and example.dtype.kind in "biuf":
            found = (_RECOGNIZERS[kind](name, example, clues) for kind in kinds)
            tasks += filter(None, [next(filter(None, found), None)])
    return tasks


def _review_labels(
    checks: Sequence[OutputCheck], samples: Sequence[NamedSample], names: str
) -> list[str]:
    if not (accuracies := [check.accuracy.before for check in checks if check.accuracy]):
        highest = max(label for sample in samples for label in sample.labels)
        raise InputError(
            f"--labels has the class {highest}, which {names} has no score for. "
            "Number the classes as the model does, from 0."
        )
    if max(accuracies) >= _SUSPECT_ACCURACY:
        return []
    return [
        f"The original is right on only {max(accuracies):.0%} of the samples. Check that "
        "--labels numbers the classes as the model does, and that the samples are prepared as "
        "in training."
    ]
