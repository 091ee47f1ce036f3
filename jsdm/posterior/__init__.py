"""What a fit says: its file, latent distributions, odds ratios and predictions."""
