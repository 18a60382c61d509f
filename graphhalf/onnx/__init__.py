"""Reading, editing and writing ONNX with onnx-ir. Importing it needs the `onnx` extra."""
