"""Register a cohort and fit a model on a dask cluster.

    python examples/cluster.py [COHORT [SCHEDULER_ADDRESS]]

With no cohort, it generates one, and with no address, it starts two workers on this machine.
The workers must see the cohort and this folder. For SLURM, see docs/memory-and-clusters.md.
"""

import sys
from pathlib import Path

from distributed import Client

import ssl_dask as sd
from ssl_dask.anatomy.generated import write_generated_cohort
from ssl_dask.fields.store import read_atlas

STORE = Path("cluster-run/fields.zarr")


def main(folder: str | None = None, address: str | None = None) -> None:
    cohort = sd.read_cohort(folder or write_generated_cohort("generated-hearts"))
    here = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(address) if address else Client(**here):
        # A second run keeps the store's atlas, and registers only new or changed subjects.
        atlas = read_atlas(STORE) if STORE.exists() else sd.build_atlas(cohort)
        fields = sd.compute_fields(cohort, atlas, STORE)
        model = sd.CardiacClassifier().fit(fields)
    model.save("cluster-run/model.zarr")
    print(f"Fitted on {len(fields)} subjects of {', '.join(model.classes_)}")


# Workers that are processes import this script again, so starting them needs the guard.
if __name__ == "__main__":
    main(*sys.argv[1:])
