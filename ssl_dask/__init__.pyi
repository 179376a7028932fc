from .anatomy.atlas import Atlas as Atlas
from .cohort import Cohort as Cohort
from .cohort import check as check
from .cohort import read_cohort as read_cohort
from .errors import InputError as InputError
from .errors import SubjectError as SubjectError
from .evaluation import evaluate as evaluate
from .execution import resources as resources
from .fields.compute import build_atlas as build_atlas
from .fields.compute import compute_fields as compute_fields
from .fields.store import open_fields as open_fields
from .fields.store import write_fields as write_fields
from .fields.warp_export import export_warps as export_warps
from .model.cardiac import CardiacClassifier as CardiacClassifier
from .model.cardiac import load_model as load_model
from .registration import register as register
from .subspace import DirectionalSaab as DirectionalSaab
from .subspace import neighborhood_unions as neighborhood_unions
from .supervised import SSLClassifier as SSLClassifier

__version__: str
