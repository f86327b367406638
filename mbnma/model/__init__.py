"""A formula joined to a network: coefficients, priors, the mean function, likelihoods and the PyMC graph."""
