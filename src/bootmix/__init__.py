"""Model inference and averaging at compiled speed."""

from importlib.metadata import version as _version

from bootmix._runtime.config import show_config

__all__ = ["__version__", "show_config"]
__version__ = _version("bootmix")
