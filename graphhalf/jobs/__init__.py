"""From options to a result. The only layer that reads options, or tells file formats apart."""
