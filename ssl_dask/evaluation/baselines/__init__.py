"""The paper's two deep-learning baselines. Nothing else in ssl-dask imports PyTorch."""

from .classifiers import ResNetClassifier, SelfAttentionClassifier

__all__ = ["ResNetClassifier", "SelfAttentionClassifier"]
