"""The command line: the only part of graphhalf that prints or exits."""
