"""Reading, converting and restoring TensorFlow checkpoints."""
