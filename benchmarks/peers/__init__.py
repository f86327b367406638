"""mbnma beside brms and JAGS: the same models, data, priors and measures, in one run."""
