# The parts of grow.pyx and sorting.pyx.
