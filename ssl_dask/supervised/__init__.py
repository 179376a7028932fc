"""From deformation fields to a diagnosis: CE-FS, LAG, the SVM, and the reasons for a decision."""

from .classifier import SSLClassifier
from .explanation import Explanation
from .lag import LabelAssistedRegression
from .reuse import shared_work
from .selection import EntropySelector
from .svm import PairwiseSVM

__all__ = [
    "EntropySelector",
    "Explanation",
    "LabelAssistedRegression",
    "PairwiseSVM",
    "SSLClassifier",
    "shared_work",
]
