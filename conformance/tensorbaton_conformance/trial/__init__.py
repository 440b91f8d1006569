"""What a check is given: the implementation, seeded randomness, and ways to run things side by side."""

from .trial import Trial

__all__ = ["Trial"]
