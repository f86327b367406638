"""Model and Fit: thin fronts to the stages below."""

from mbnma.api.fitted import Fit
from mbnma.api.model import Model, as_network, fit

__all__ = ["Fit", "Model", "as_network", "fit"]
