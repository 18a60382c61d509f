"""What can be known of an ONNX model's values without running it, for every open size."""
