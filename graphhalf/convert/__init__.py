"""Into and out of the frozen graph: freezing other TensorFlow formats, and ONNX."""
