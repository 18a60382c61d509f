"""Shrink TensorFlow models, and prove that they still work."""
