"""The list of the storage forms of ONNX."""

import onnx_ir as ir

from graphhalf.onnx.storage.floats import FloatForm
from graphhalf.onnx.storage.form import Stored
from graphhalf.onnx.storage.int8 import Int8Form
from graphhalf.onnx.storage.packed import PackedForm

_FORMS = (FloatForm(), Int8Form(), PackedForm())
FORM_OF_CODEC = {codec: form for form in _FORMS for codec in form.codecs}


def read_stored(value: ir.Value) -> Stored | None:
    """Returns how the value is stored, if it is a float32 constant or is decoded from constants."""
    return next(filter(None, (form.read(value) for form in _FORMS)), None)
