"""Arrays in, arrays out: the encoders and the range guard. Nothing here knows a graph."""
