"""What planning and writing need from any kind of file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import BinaryIO, Protocol

from graphhalf.core.plan import Plan
from graphhalf.core.running import Probe
from graphhalf.core.signature import Signature
from graphhalf.core.weight import Weight
from graphhalf.support.progress import Progress


@dataclass(frozen=True)
class Built:
    """A model that is ready to be written."""

    plan: Plan
    """As carried out."""
    size: int
    write: Callable[[BinaryIO, Progress], None]
    text_graph: bytes | None = None
    loads_in_opencv: bool = True
    notes: tuple[str, ...] = ()
    """What a user has to know in order to load it."""
    is_changed: bool = True
    channels_first: frozenset[str] = frozenset()
    """The inputs that now take NCHW."""


class Target(Protocol):
    @property
    def weights(self) -> Sequence[Weight]: ...

    @property
    def signature(self) -> Signature | None:
        """Set if the file can run with only these inputs and outputs."""

    @property
    def fixed_overhead(self) -> int:
        """Bytes that the file gains once, however many weights are narrowed."""

    def build(self, plan: Plan) -> Built: ...

    def probe(self, weights: Sequence[Weight]) -> Probe:
        """Loads the float32 model in a real runtime, ready to have these weights swapped."""
