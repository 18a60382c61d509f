"""The kinds of file that graphhalf writes. Each offers its weights, and carries out a plan."""
