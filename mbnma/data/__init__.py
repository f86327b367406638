"""From a table of trial results to a checked `Network`."""

from mbnma.data.network import Network
from mbnma.data.roles import ROLES
from mbnma.data.survival import survival_steps

__all__ = ["ROLES", "Network", "survival_steps"]
