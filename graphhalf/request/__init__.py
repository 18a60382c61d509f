"""Turning options and a plan file into a request. This is the only layer that reads options."""
