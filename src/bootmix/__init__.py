"""Model inference and averaging at compiled speed."""

from importlib.metadata import version as _version

from bootmix._core.config import show_config
from bootmix._core.results import ConfidenceInterval, Summary
from bootmix._core.storage import publish as _publish
from bootmix._core.storage import restore_part
from bootmix._execution.executors import use_executor
from bootmix._released import register_modules as _register_released_modules
from bootmix._saved_draws import SavedDraws, read_checkpoint
from bootmix._to_sklearn import to_sklearn

__all__ = [
    "ConfidenceInterval",
    "SavedDraws",
    "Summary",
    "__version__",
    "read_checkpoint",
    "restore_part",
    "show_config",
    "to_sklearn",
    "use_executor",
]
_publish(globals())
__version__ = _version("bootmix")
_register_released_modules()
