"""Model inference and averaging at compiled speed."""

from importlib.metadata import version as _version

from bootmix._core.config import show_config
from bootmix._execution.checkpoint_format import read_checkpoint
from bootmix._execution.executors import use_executor
from bootmix._to_sklearn import to_sklearn

__all__ = ["__version__", "read_checkpoint", "show_config", "to_sklearn", "use_executor"]
__version__ = _version("bootmix")
