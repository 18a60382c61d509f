"""Writing small ONNX models from text, and running them in ONNX Runtime."""

import re

import numpy as np
import onnx
import onnxruntime


def parsed(text, opset=17, ir_version=8, **initializers):
    """Returns the model that the text describes, with these arrays as its initializers."""
    head = f'<ir_version: {ir_version}, opset_import: ["": {opset}]> g '
    # The parser of onnx 1.17 cannot leave an operand out.
    text = re.sub(r', ""(?=[,)])', ", LEFT_OUT", text)
    model = onnx.parser.parse_model(text if text.startswith("<") else head + text)
    for node in model.graph.node:
        node.input[:] = ["" if name == "LEFT_OUT" else name for name in node.input]
    for name, values in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    return model


def saved(path, model, **options):
    """Writes the model, and returns its path."""
    onnx.save(model, path, **options)
    return path


def outputs(path, **feed):
    """Returns every output of the file, in its order."""
    return onnxruntime.InferenceSession(str(path)).run(None, feed)


def input_names(path):
    """Returns the names of the file's inputs, the optional ones included."""
    return [value.name for value in onnx.load(path).graph.input]
