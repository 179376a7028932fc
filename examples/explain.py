"""Explain one diagnosis: by region, phase, layer and clinical index, and as a map on the atlas.

    python examples/explain.py [MODEL COHORT SUBJECT]

With no arguments, it fits generated hearts and explains an infarct that it has not seen.
"""

import sys
from pathlib import Path

import ssl_dask as sd
from ssl_dask.anatomy.generated import write_generated_cohort
from ssl_dask.report import plot_evidence

if len(sys.argv) > 1:
    model, subject = sd.load_model(sys.argv[1]), sd.read_cohort(sys.argv[2])[sys.argv[3]]
else:
    if not Path("generated-hearts").exists():
        write_generated_cohort("generated-hearts")
    cohort = sd.read_cohort("generated-hearts")
    subject = next(subject for subject in cohort if subject.label == "MINF")
    others = cohort[[name for name in cohort.ids if name != subject.id]]
    atlas = sd.build_atlas(others, learn_tissues=False)  # Every subject brings a mask.
    model = sd.CardiacClassifier(anatomy=atlas).fit(others)

why = model.explain(subject)
print(why)
for parts in (why.by_region, why.by_phase, why.by_layer, why.by_index.nlargest(5)):
    print(parts.round(2).to_string(), end="\n\n")

plot_evidence(why).savefig("evidence.png")
print("The map is in evidence.png")
