"""The settings that decide how a model is opened and rewritten, before any weight is narrowed."""

from dataclasses import dataclass, field
from pathlib import Path

from graphhalf.core.signature import RequestedSignature


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """Everything that decides the written bytes, besides the model and each weight's storage."""

    named: RequestedSignature = field(default_factory=RequestedSignature)
    signature_key: str | None = None
    """Chooses one of a SavedModel's signatures."""
    text_graph: Path | None = None
    """The user's own text graph for OpenCV."""
    prune: bool = False
    slim: bool = False
    standalone: bool = False
    keep: tuple[str, ...] = ()
    """Globs for the weights that no rewrite may change."""
    repair: bool = True
    """True if layers are rewritten into the ops that OpenCV computes correctly."""
    skip_newer_repairs: bool = False
    """True if a frozen graph gets only the repairs that a plan of version 3 or older assumes."""
    onnx_repairs: tuple[str, ...] | None = None
    """The names of the repairs that ONNX may get, as a plan records them. None allows all."""
    fixes_onnx_sizes: bool = True
    """True if the input shapes in `named` are written into an ONNX model that has open sizes."""
    prefers_keras_3: bool = False
    """True if Keras 3 loads a file of Keras 2, even where Keras 2 is installed."""
    slim_for_levels: bool = False
    """True if slimming has to leave a place for the scales of 8-bit kernels."""
