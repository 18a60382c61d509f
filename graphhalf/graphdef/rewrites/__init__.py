"""Changes to a graph that keep its outputs. Each says whether it changed anything."""
