"""Running the original model in its own framework."""

from collections.abc import Sequence

from graphhalf.core.model import Reference
from graphhalf.core.running import Feed, Runner
from graphhalf.errors import MissingExtraError, RunError
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import relative_error


class LoadedOriginal:
    """Loads the original when it is first run, and keeps it loaded until `unload`."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._runner: Runner | RunError | None = None

    def run(self, feed: Feed) -> Sequence[Array]:
        """Returns the outputs in the order of the signature, or raises RunError."""
        if self._runner is None:
            try:
                self._runner = self._reference.load()
            except (RunError, MissingExtraError) as error:
                self._runner = RunError(str(error).rstrip("."))
        if isinstance(self._runner, RunError):
            raise self._runner
        return self._runner(feed)

    def accepts(self, feed: Feed) -> bool:
        """Returns whether the original runs on this feed, and gives finite outputs."""
        try:
            return not any(relative_error([value], [value]) for value in self.run(feed))
        except RunError:
            return False

    def unload(self) -> None:
        """Frees the memory, before another model is loaded."""
        self._runner = None
