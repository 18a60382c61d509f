"""After OpenCV has failed on a file: the node at fault, and what the user can do about it."""

import shlex
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from graphhalf.core.model import Reference
from graphhalf.core.releases import as_failure, release_of
from graphhalf.core.running import Cuts, Feed, ModelFile
from graphhalf.metrics.metric import Outputs
from graphhalf.results import ReleaseResult
from graphhalf.runtimes.opencv import OpenCV
from graphhalf.runtimes.own import OWN_RUNTIMES
from graphhalf.support.files import scratch_folder
from graphhalf.support.lazy import mapped
from graphhalf.support.text import joined
from graphhalf.verification.layers import first_difference
from graphhalf.verification.opencv_trial import Trial, Witness, try_in_opencv
from graphhalf.verification.sameness import SAME_WITHIN

FixSizes = Callable[[Mapping[str, Sequence[int]], Path], ModelFile | None]
"""Writes the model to a folder as `--input-shape` would prepare it with these shapes."""

_MOST_FEEDS, _MOST_OUTPUTS_OF_A_CUT, _MOST_STEPS_BACK = 4, 8, 40


@dataclass(frozen=True)
class Diagnosis:
    """Finds out why one OpenCV fails on one file, by running parts and variants of the file."""

    opencv: OpenCV
    small: ModelFile
    witness: Witness
    original: Reference
    fix_sizes: FixSizes | None

    def of(self, trial: Trial, has_second_size: bool) -> ReleaseResult:
        """Returns the state of the release. With `has_second_size`, that is the last feed's."""
        release, known = release_of(trial.version), self.small.hints.compatibility
        fault = known.fault_in(release)
        if fault and (fault.node is None or fault.is_silent == (trial.run is not None)):
            return as_failure(release, fault, known, trial.version)
        node, cut, problem, remedies = None, None, trial.problem, []
        # The cause only explains the result, which no error in finding it may cost.
        with suppress(Exception):
            node, cut = self._locate(trial)
        with suppress(Exception):
            if has_second_size and self._is_right(self.small, len(self.witness.feeds) - 1):
                problem = f"at a second input size, {problem}"
                remedies.append(self._fixing_sizes())
            elif self._is_right_at_fixed_sizes():
                remedies.append(self._fixing_sizes())
        remedy = next(iter(remedies), known.remedy or cut)
        node = node or known.suspects.get(release) or None
        return ReleaseResult(release, "failing", trial.version, node, problem, remedy)

    def _locate(self, trial: Trial) -> tuple[str | None, str | None]:
        """Returns the first node that fails, and advice on cutting the model off before it."""
        hints = self.small.hints
        if hints.cuts is None:
            if trial.run is None:
                return None, None
            own, feeds = OWN_RUNTIMES[hints.kind.runtime], self.witness.feeds
            return first_difference(self.small, feeds, SAME_WITHIN, self.opencv, own.run), None
        cuts = hints.cuts(self.small)
        position = cuts.position_of(trial.node) if trial.node else None
        if position is None and cuts.nodes:
            ends = range(1, len(cuts.nodes))
            position = bisect_left(ends, True, key=lambda end: self._fails_before(cuts, end))
        if position is None:
            return None, None
        return cuts.nodes[position], self._cutting(cuts, position)

    def _fails_before(self, cuts: Cuts, position: int) -> bool:
        if not (outputs := cuts.outputs_before(position)):
            return False
        own, feeds = OWN_RUNTIMES[self.small.hints.kind.runtime], self.witness.feeds
        with scratch_folder() as scratch:
            file, inputs = cuts.file_before(position, scratch)

            def run(some: Sequence[Feed]) -> Outputs:
                return own.run(file, some, outputs).outputs

            # The feeds with negative values and with a second size come last.
            needed = mapped(lambda feed: {x: feed[x] for x in inputs}, feeds[-_MOST_FEEDS:])
            trial = try_in_opencv(self.opencv, file, Witness(needed, run(needed), run))
        return trial.problem is not None and not trial.is_inconclusive

    def _cutting(self, cuts: Cuts, position: int) -> str | None:
        """Advises a cut only at values that the original has, and if most of the model is left."""
        for end in range(position, max(0, position - _MOST_STEPS_BACK), -1):
            names = [self.small.hints.old_name(name) for name in cuts.outputs_before(end)]
            is_nameable = all(name in self.original.inner_names for name in names)
            if is_nameable and 0 < len(names) <= _MOST_OUTPUTS_OF_A_CUT:
                with scratch_folder() as scratch:
                    size = cuts.file_before(end, scratch)[0].path.stat().st_size
                is_most = 2 * size >= self.small.path.stat().st_size
                if is_most and not self._fails_before(cuts, end):
                    advice = "Cut the model before that node, and do the later steps in your code"
                    return f"{advice}: --prune --outputs {shlex.join(names)}"
                break
        return None

    def _is_right(self, file: ModelFile, feeds: int) -> bool:
        return try_in_opencv(self.opencv, file, self.witness.on_first(feeds)).problem is None

    def _is_right_at_fixed_sizes(self) -> bool:
        if not (self.fix_sizes and self._open_shapes):
            return False
        feeds, names = self.witness.feeds[:1], list(self.witness.outputs)
        with scratch_folder() as scratch:
            if (file := self.fix_sizes(self._open_shapes, scratch)) is None:
                return False

            def run(some: Sequence[Feed]) -> Outputs:
                return OWN_RUNTIMES[file.hints.kind.runtime].run(file, some, names).outputs

            return try_in_opencv(self.opencv, file, Witness(feeds, run(feeds), run)).problem is None

    @property
    def _open_shapes(self) -> dict[str, Sequence[int]]:
        feed, inputs = self.witness.feeds[0], self.original.signature.inputs
        return {x.name: feed[x.name].shape for x in inputs if x.shape is None or None in x.shape}

    def _fixing_sizes(self) -> str:
        words = [f"{name}={','.join(map(str, x))}" for name, x in self._open_shapes.items()]
        return f"Fix the sizes that you deploy with, as in: --input-shape {shlex.join(words)}"


def with_working_releases(states: Sequence[ReleaseResult]) -> tuple[ReleaseResult, ...]:
    """Adds to the remedy of each failing release those that ran the model, or how to find one."""
    if working := [each.release for each in states if each.state == "right"]:
        advice = f"OpenCV {joined(working)} can run the model."
    elif any(each.state == "not_checked" and not each.version for each in states):
        advice = "Another release may run it, which --opencv all finds out."
    else:
        advice = "Run it in its own runtime instead."

    def advised(result: ReleaseResult) -> ReleaseResult:
        if result.state != "failing" or not result.version or (result.remedy and not working):
            return result
        return replace(result, remedy=f"{advice} {result.remedy or ''}".strip())

    return tuple(map(advised, states))
