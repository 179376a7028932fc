"""Generated short-axis stacks of five kinds of heart, for the demo and to train without masks."""

from .heart import GeneratedHeart, generate_heart, write_generated_cohort
from .physiology import LABELS

__all__ = ["LABELS", "GeneratedHeart", "generate_heart", "write_generated_cohort"]
