"""Opening and preparing a model. This is the only layer that tells input formats apart."""
