"""Telling the user how to feed a model's inputs in OpenCV."""

from collections.abc import Iterator, Sequence

from graphhalf.core.releases import InputLayout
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
        yield f"The input {tensor.name} takes {shape}, as the original does.{remark}"


def _on_3_d_arrays(inputs: Sequence[InputLayout]) -> str:
    return _AS_MAT if any(len(tensor.shape or ()) == 3 for tensor in inputs) else ""
