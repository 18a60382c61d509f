"""What OpenCV's TensorFlow importer reads, and what it needs to load a shrunk graph."""
