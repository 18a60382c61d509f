"""General helpers that know nothing of models."""
