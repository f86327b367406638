"""The ladder: fit a sequence of models, and rank them by how well they predict."""

from mbnma.workflow.ladder.climb import ladder
from mbnma.workflow.ladder.result import Ladder, load

__all__ = ["Ladder", "ladder", "load"]
