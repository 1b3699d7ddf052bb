from typing import Any

# The enums and their members stand once, in pyx/core/enums.pxd.
def __getattr__(name: str) -> Any: ...
