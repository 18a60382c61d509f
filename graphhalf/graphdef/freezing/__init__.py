"""From a SavedModel, a Keras file or a checkpoint to a frozen graph."""
