# The enums that Python and the kernels share. Python imports them from `kernels.enums`.

cpdef enum RegressionScheme:
    PAIRS, BAYESIAN, RESIDUAL, WILD, PARAMETRIC


cpdef enum CovarianceType:
    FULL, TIED, DIAG, SPHERICAL


cpdef enum Status:
    RUNNING, CONVERGED, NOT_POSITIVE, NOT_FINITE


cpdef enum DensityKind:
    RETURNING  # a LowLevelCallable
    WRITING  # a Numba function's wrapper, which writes its result through a pointer
    RECORDED  # a Function of graph/function.pxd


cpdef enum MatrixWork:
    MATMUL, TRANSPOSE, TRIANGULAR_SOLVE, CHOLESKY, CHOLESKY_ADJOINT, LU


cpdef enum Adaptation:
    FROZEN, BY_COORDINATE, SCALING


# Of the interpreter, in pyx/graph/.
cpdef enum Verdict:
    PASSED
    OTHER_PATH  # a guard failed, so the function would have taken another branch
    DEFERRED  # a check failed, so only the function itself can give the value


cpdef enum Space:
    NUMBER, CONSTANT_NUMBER  # the same for every row
    BUFFER, CONSTANT_BUFFER  # a whole column, read from its start
    COLUMN, CONSTANT_COLUMN  # a whole column, read from the row at which the tile starts
    IN_TILE


cpdef enum Opcode:
    # These work on numbers, or on a tile inside a loop.
    COPY, ADD, SUBTRACT, MULTIPLY, DIVIDE, MULTIPLY_ADD, MULTIPLY_SUBTRACT, SUBTRACT_PRODUCT
    NEGATIVE, ABSOLUTE, SQRT, FLOOR, RINT, MINIMUM, MAXIMUM, LESS, LESS_EQUAL, EQUAL, NOT_EQUAL
    WHERE, SINGLE, EXP, EXPM1, LOG, LOG1P, SIN, COS, PSI, GAMMALN, WHOLE, CALL, TAKE, SEARCHSORTED
    # These work on a tile.
    QUOTIENT, ARANGE, SLICE, EACH, TILED, SUM, SUM_PRODUCTS, SUM_LOGS, SUM_LOG1PS, DOT, MIN, MAX
    SUM_BY, SUM_EACH, SUM_TILED
    # These stand outside loops.
    LOOP, GUARD, CHECK, STORE, COMPRESS, REPEAT, PLACE, PUT, BINCOUNT, SUMS_BEFORE, CUMSUM, CUMPROD
    CUMMIN, CUMMAX, SORT, ARGSORT, SELECT, SUCCESSOR, INVERSIONS, MATRIX


cpdef enum Criterion:
    SQUARES  # of one target, which is also Gini's index for two classes
    SEVERAL_SQUARES
    POISSON_DEVIANCE  # of one target
    GINI
    ENTROPY


cpdef enum MoveKind:
    STRETCH, DIFFERENTIAL_EVOLUTION, SNOOKER, WALK, KERNEL_DENSITY
    GAUSSIAN, CORRELATED_GAUSSIAN, RANDOM_AXIS, NEXT_AXIS
    PYTHON_MOVE


# Checkpoints record a kind by its number, so new members go at the end.
cpdef enum DrawKind:
    STRATA, CIRCULAR, MOVING, STATIONARY, DIRICHLET, LEAVE_OUT, REPLACE_ONE, MULTINOMIAL, THE_DATA
    BY_BLOCKS, COUNTED, RAO_WU, RAO_WU_LEAVE_OUT
