"""What OpenCV's TensorFlow importer needs in order to load a shrunk graph."""
