"""Where dask graphs run, in how much memory, and what they keep on the way."""

from .graphs import map_items, tree_reduce
from .keeping import keep, keep_budget
from .memory import task_budget, worker_count
from .needs import Needs, require_room
from .resume import checkpoint, resumable, workspace
from .running import compute, require_visible
from .settings import resources

__all__ = [
    "Needs",
    "checkpoint",
    "compute",
    "keep",
    "keep_budget",
    "map_items",
    "require_room",
    "require_visible",
    "resources",
    "resumable",
    "task_budget",
    "tree_reduce",
    "worker_count",
    "workspace",
]
