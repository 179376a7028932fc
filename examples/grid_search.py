"""Search the supervised settings. The Saab features are computed once a fold, not once a setting.

    python examples/grid_search.py [FIELDS.zarr]

With no store, it registers generated hearts. The best score of a search flatters: judge the chosen
model on subjects that took no part in it.
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import ssl_dask as sd
from ssl_dask.anatomy.generated import write_generated_cohort

if len(sys.argv) > 1:
    fields = sd.open_fields(sys.argv[1])
else:
    if not Path("generated-hearts").exists():
        write_generated_cohort("generated-hearts")
    cohort = sd.read_cohort("generated-hearts")
    atlas = sd.build_atlas(cohort, learn_tissues=False)  # Every subject brings a mask.
    fields = sd.compute_fields(cohort, atlas, "generated-fields.zarr")

search = GridSearchCV(
    sd.SSLClassifier(),
    {"C": [0.02, 0.2, 2], "selection": ["none", "entropy"]},
    scoring="neg_log_loss",
    cv=StratifiedKFold(3, shuffle=True, random_state=0),
)
search.fit(fields, fields["label"].values)

print(pd.DataFrame(search.cv_results_)[["params", "mean_test_score", "mean_fit_time"]].to_string())
print("Best:", search.best_params_)
