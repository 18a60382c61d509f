"""Telling the user how to feed a model in OpenCV, and how to read its outputs."""

from collections.abc import Iterator, Sequence

from graphhalf.core.file_kinds import FileKind
from graphhalf.core.releases import InputLayout, OpenCVCompatibility
from graphhalf.support.text import listed, shape_text

_MOST_EXPLAINED = 2
_AS_MAT = " Before OpenCV 4.14, pass a 3-D array as cv2.Mat(x, wrap_channels=False)."


def feeding_notes(inputs: Sequence[InputLayout]) -> Iterator[str]:
    """Yields a sentence for each input, or one for all that keep their layout if those are many."""
    plain = [tensor for tensor in inputs if not tensor.is_transposed]
    for tensor in (tensor for tensor in inputs if tensor.is_transposed):
        batch, *plane, channels = tensor.shape or (None,) * 4
        sizes = shape_text((batch, channels, *plane))
        yield f"The input {tensor.name} takes NCHW, as blobFromImage gives it: {sizes}."
    if len(plain) > _MOST_EXPLAINED:
        names = listed([tensor.name for tensor in plain])
        yield f"The inputs {names} take what the original takes.{_on_3_d_arrays(plain)}"
        return
    for tensor in plain:
        shape, remark = shape_text(tensor.shape), _on_3_d_arrays([tensor])
        yield f"The input {tensor.name} takes {shape}, in the original's order of axes.{remark}"


def output_note(compatibility: OpenCVCompatibility, target: FileKind) -> Iterator[str]:
    """Yields the order of axes of a TensorFlow model's image outputs, which the format decides."""
    if compatibility.gives_images and any(each.is_transposed for each in compatibility.inputs):
        if target.takes_text_graph:
            yield "OpenCV gives image outputs as NCHW, where TensorFlow gives NHWC."
        else:
            yield "Image outputs keep TensorFlow's order of axes, which is usually NHWC."


def _on_3_d_arrays(inputs: Sequence[InputLayout]) -> str:
    return _AS_MAT if any(len(tensor.shape or ()) == 3 for tensor in inputs) else ""
