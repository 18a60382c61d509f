"""The list of the storage forms of ONNX."""

from collections.abc import Iterator

import onnx_ir as ir

from graphhalf.core.plan import Plan
from graphhalf.onnx.storage.floats import FloatForm
from graphhalf.onnx.storage.form import Stored
from graphhalf.onnx.storage.int8 import Int8Form
from graphhalf.onnx.storage.packed import PackedForm
from graphhalf.onnx.storage.vectors import VectorForm
from graphhalf.support.text import byte_size

_FORMS = (FloatForm(), Int8Form(), VectorForm(), PackedForm())
FORM_OF_CODEC = {codec: form for form in _FORMS for codec in form.codecs}


def read_stored(value: ir.Value) -> Stored | None:
    """Returns how the value is stored, if it is a float32 constant or is decoded from constants."""
    return next(filter(None, (form.read(value) for form in _FORMS)), None)


def notes_on_unpacking(plan: Plan) -> Iterator[str]:
    """Says how much memory OpenCV needs to load the packed kernels."""
    if size := sum(FORM_OF_CODEC[x.codec].unpacking_bytes(x.weight) for x in plan):
        yield (
            f"While it loads the file, OpenCV 4 takes about {byte_size(size)} of memory to unpack "
            "the kernels. OpenCV 5 does not."
        )
