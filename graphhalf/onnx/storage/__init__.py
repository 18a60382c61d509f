"""The nodes that store a weight in each codec. There is a file for each storage form."""
