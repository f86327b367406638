"""Time, dose and hazard curves, each defined once over a passed array namespace."""

from mbnma.curves import dose, hazard, time
from mbnma.curves.base import DOSE_CURVES, RESPONSE_CURVES, Curve, Parameter
from mbnma.curves.custom import curve

__all__ = ["DOSE_CURVES", "RESPONSE_CURVES", "Curve", "Parameter", "curve", "dose", "hazard", "time"]
