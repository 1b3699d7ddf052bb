# The enums that Python and the kernels share. Python imports them from `kernels.enums`.

cpdef enum RegressionScheme:
    PAIRS, BAYESIAN, RESIDUAL, WILD, PARAMETRIC


cpdef enum CovarianceType:
    FULL, TIED, DIAG, SPHERICAL


cpdef enum Status:
    RUNNING, CONVERGED, NOT_POSITIVE, NOT_FINITE


cpdef enum Adaptation:
    FROZEN, BY_COORDINATE, SCALING


cpdef enum Criterion:
    SQUARES  # of one target, which is also Gini's index for two classes
    SEVERAL_SQUARES
    GINI
    ENTROPY


cpdef enum MoveKind:
    STRETCH, DIFFERENTIAL_EVOLUTION, SNOOKER, WALK, KERNEL_DENSITY
    GAUSSIAN, CORRELATED_GAUSSIAN, RANDOM_AXIS, NEXT_AXIS
    PYTHON_MOVE


# Checkpoints record a kind by its number, so new members go at the end.
cpdef enum DrawKind:
    STRATA, CIRCULAR, MOVING, STATIONARY, DIRICHLET, LEAVE_OUT, REPLACE_ONE, MULTINOMIAL, THE_DATA
    BY_BLOCKS
