"""The GraphDef boundary: reading, finding weights, rewriting and writing."""
