"""Finding the weights of a graph, and the ops that use each of them."""
