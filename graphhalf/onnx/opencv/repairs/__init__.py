"""Rewrites that keep what an ONNX model computes, and make OpenCV compute it correctly."""
