"""Programs with one race each. Called with `fixed=True`, each is its own corrected twin."""

from . import classic, library, tensors
from .common import PROGRAMS

__all__ = ["PROGRAMS", "classic", "library", "tensors"]
