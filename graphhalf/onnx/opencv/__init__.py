"""What OpenCV's ONNX importer computes rightly."""
