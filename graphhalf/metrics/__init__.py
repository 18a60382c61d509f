"""How far the outputs of one model are from those of another. There is a file for each task."""
