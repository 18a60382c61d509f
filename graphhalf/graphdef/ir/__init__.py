"""A GraphDef in memory: its schema, reading and writing it, and editing its nodes."""
