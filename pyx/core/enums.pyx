"""Makes the enums of enums.pxd available to Python."""

include "enums.pxd"
