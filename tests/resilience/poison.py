"""Loaded by workers. While the poison file exists, the next to start a task takes it and dies."""

import os
from pathlib import Path

import psutil
from distributed import WorkerPlugin


class Poison(WorkerPlugin):
    def transition(self, key, start, finish, **_):
        if finish == "executing":
            try:
                Path(os.environ["POISON"]).unlink()
            except FileNotFoundError:
                return
            psutil.Process().kill()


async def dask_setup(worker):
    await worker.plugin_add(Poison(), name="poison")
