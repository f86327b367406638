"""From a Design to posterior draws: whitening, the pilot fit, the sampler and its diagnostics."""
