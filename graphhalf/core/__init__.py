"""What every layer passes on: models, weights, plans and signatures, in no format."""
