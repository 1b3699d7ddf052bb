"""The name by which `ensemble` imports `Observations`."""

from bootmix.mixture._observations import Observations as Data

__all__ = ["Data"]
