"""What is known of a graph without running it: the shapes of its tensors, and constant values."""
