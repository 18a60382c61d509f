"""The TensorFlow ops that convert to ONNX, and a rule for each one that tf2onnx gets wrong."""
