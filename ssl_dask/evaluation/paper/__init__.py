"""The paper's experiments, run on a cohort and set beside its published figures."""

from .reproduction import Reproduction, reproduce

__all__ = ["Reproduction", "reproduce"]
