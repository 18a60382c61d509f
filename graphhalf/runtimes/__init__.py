"""TensorFlow, OpenCV and ONNX Runtime behind one small interface."""
