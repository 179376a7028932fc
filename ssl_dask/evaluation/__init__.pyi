from .paper import reproduce as reproduce
from .result import Evaluation as Evaluation
from .validation import evaluate as evaluate
