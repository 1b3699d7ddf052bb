"""Give a warning from anywhere in bootmix, in the name of the user's own line."""

import sys
import warnings
from types import FrameType


def warn(message: str, category: type[Warning] = RuntimeWarning) -> None:
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("bootmix."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
