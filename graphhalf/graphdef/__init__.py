"""TensorFlow's GraphDef as a model: reading it, finding its weights, and writing it."""
