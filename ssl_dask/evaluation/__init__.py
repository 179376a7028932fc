"""Cross-validation, external validation, and the paper's experiments."""

from .result import Evaluation
from .validation import evaluate

__all__ = ["Evaluation", "evaluate"]
