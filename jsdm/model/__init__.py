"""What a model is: its formula, priors and effects, and their translation into PyMC."""
