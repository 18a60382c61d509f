"""Deciding how each weight is stored."""
