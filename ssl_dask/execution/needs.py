"""Refusing a whole run before it starts, when its later steps would not fit."""

from dataclasses import dataclass
from pathlib import Path

from ..storage import files
from .keeping import keep_budget, spills
from .memory import fit_threads
from .scratch import require_space, scratch_root
from .settings import active_client


@dataclass(frozen=True)
class Needs:
    """The most that a run takes at any one time, in bytes."""

    task: int
    """For its largest task."""
    held: int = 0
    """In this process, outside the tasks."""
    kept: int = 0
    """Between steps: in memory if it fits, and else in scratch space."""


def require_room(needs: Needs, description: str, store: str = "", store_bytes: int = 0) -> None:
    """Refuse unless `needs` can be met, beside a store that is yet to grow to `store_bytes`."""
    if client := active_client():
        from .cluster import task_options

        task_options(client, description, needs.task)
        fit_threads(0, needs.held, description)
    else:
        fit_threads(needs.task, needs.held + min(needs.kept, keep_budget()), description)

    writes = {scratch_root(): needs.kept if spills(needs.kept) else 0}
    if store and not files.is_url(store):
        written = files.filesystem(store).du(store) if files.exists(store) else 0
        writes[store] = max(store_bytes - written, 0)
    for folder, size in _by_disk(writes).items():
        require_space(folder, size, description)


def _by_disk(writes: dict[str, int]) -> dict[str, int]:
    """The bytes to be written to each local disk, under the name of one folder on it."""
    folders: dict[int, str] = {}
    totals: dict[str, int] = {}
    for location, size in writes.items():
        if not files.is_url(location):
            existing = files.nearest_existing(Path(location))
            folder = folders.setdefault(existing.stat().st_dev, str(existing))
            totals[folder] = totals.get(folder, 0) + size
    return totals
