"""The low-precision twin of a model."""

from .twin import fast_model

__all__ = ["fast_model"]
