"""Cross-validate on the warps of your own ANTs pipeline.

    python examples/own_warps.py manifest.csv template.nii.gz template_mask.nii.gz

The manifest has the columns subject, label, ed_warp, es_warp, ed_affine and es_affine.
"""

import sys

import ssl_dask as sd

manifest, template, template_mask = sys.argv[1:]
cohort = sd.read_cohort(manifest)
atlas = sd.build_atlas(cohort, template=template, template_mask=template_mask)
result = sd.evaluate(cohort, anatomy=atlas)
print(f"Accuracy {result.accuracy:.2f}")
print(result.subjects[["lv_edv_ml", "lv_ef"]].describe())
