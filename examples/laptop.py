"""Cross-validate on a machine with little memory.

    python examples/laptop.py [COHORT]

With no cohort, it generates one. Stop it at any point and run it again: it goes on from there.
"""

import sys
from pathlib import Path

import ssl_dask as sd
from ssl_dask.anatomy.generated import write_generated_cohort

folder = sys.argv[1] if len(sys.argv) > 1 else "generated-hearts"
if len(sys.argv) == 1 and not Path(folder).exists():
    write_generated_cohort(folder)

# Local work uses threads, so the script needs no __main__ guard.
with sd.resources(memory_limit="1GB"):
    result = sd.evaluate(sd.read_cohort(folder), folds=3, out="laptop-run")

print(result.summary())
