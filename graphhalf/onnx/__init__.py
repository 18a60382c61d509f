"""ONNX as a model, on onnx-ir. Import it only once the `onnx` extra is known to be there."""
