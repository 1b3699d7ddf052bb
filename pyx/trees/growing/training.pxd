# What every tree is grown from, and the scratch on which one thread grows a tree.

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

from core.enums cimport GINI, POISSON_DEVIANCE, SQUARES, Criterion
from core.streams cimport Stream
from core.vector cimport VEC, splat, vec
from trees.growing.criteria cimport Row, Sample, computed_x_log_x
from trees.growing.lanes cimport uvec32
from trees.growing.lists cimport bit_length, ordered_bits, radix_sort, select_rows
from trees.growing.splits cimport BLOCK, Block


cdef struct Limits:
    Py_ssize_t max_depth, min_split, min_leaf, max_features
    Py_ssize_t max_leaves  # or 0
    double min_weight_fraction, min_decrease


cdef struct Methods:
    # By its number of rows, a node has sorted lists, or else sorts by a network or by radix.
    Py_ssize_t fewest_listed
    Py_ssize_t most_by_network  # a power of two, whose bits fit in 32 beside those of a rank


cdef struct Training:
    const float* X  # (row, column)
    const uint32_t* ranks  # the same, and GROUP to spare; or NULL if every node sorts by radix
    const uint32_t* higher  # (row, n_words): a bit for each column, set if its rank is not 0
    const uint64_t* sorted  # (column, position), or NULL
    const int32_t* levels  # the number of distinct values in each column
    const double* targets
    const double* weights  # or NULL
    Py_ssize_t n, n_columns, n_words, n_draws, d, width
    bint any_missing
    bint balanced  # whether each class of a resample gets the same total weight
    Limits limits
    Methods methods
    Criterion criterion
    bint* interrupted  # by a signal, such as Ctrl-C


cdef struct Features:
    # Those with two values need no sorting.
    int32_t* sortable
    int32_t* binary
    Py_ssize_t n_sortable, n_binary


cdef struct Pending:
    # A node that waits its turn. Its rows are [start, stop) in each list.
    int32_t start, stop, depth
    int32_t parent  # -1 for a left child
    int32_t planned  # its number in the plan of a tree that is grown best first


cdef struct Cut:
    uint32_t below, above  # the rows on either side of a threshold
    int32_t node


cdef struct Scratch:
    Sample sample
    Stream stream
    const int32_t* columns  # of each feature
    Row* rows
    uint64_t* members  # each node's rows by their numbers
    uint32_t* ordered  # and by the feature that split its parent
    uint64_t** lists  # and by each sortable feature, while the node is large
    uint64_t* list_memory
    uint64_t* radix_lists  # VEC of them
    uint64_t* best_list
    uint64_t* spare
    uvec32* keys
    uvec32* best_keys
    uvec32* offsets  # in bytes, of the keys' rows
    Row* keyed_rows
    unsigned char* goes_right
    int32_t* shuffled  # the features
    double* turns  # each feature's place among those
    Features every, tried
    bint tries_in_order  # whether nodes try every feature, and those are adjacent columns
    int32_t* varying
    Pending* stack
    Cut* cuts  # of each split
    vec* sums
    Block* blocks
    Py_ssize_t effort  # since the last look at `interrupted`
    bint on_calling_thread


cdef inline void* reserve(size_t* address, size_t n_bytes) noexcept nogil:
    cdef size_t start = (address[0] + 63) & ~(<size_t> 63)
    address[0] = start + n_bytes
    return <void*> start


cdef inline size_t lay_out(const Training* data, Scratch* work, size_t at) noexcept nogil:
    """Place the scratch from the address `at`, and return its end. Much is never touched."""
    cdef Py_ssize_t d = data.d, most = min(data.n, data.n_draws) + 1
    cdef Py_ssize_t keyed = min(most, data.methods.most_by_network) + 8
    cdef Py_ssize_t unlisted = min(most, data.methods.fewest_listed) + 1
    work.rows = <Row*> reserve(&at, data.n * sizeof(Row))
    work.members = <uint64_t*> reserve(&at, 8 * (most + 4))
    work.ordered = <uint32_t*> reserve(&at, 4 * most)
    work.lists = <uint64_t**> reserve(&at, 8 * d)
    work.list_memory = <uint64_t*> reserve(&at, 8 * d * (most + 4) if data.sorted else 0)
    work.radix_lists = <uint64_t*> reserve(&at, 8 * VEC * unlisted)
    work.best_list = <uint64_t*> reserve(&at, 8 * most + 8)
    work.spare = <uint64_t*> reserve(&at, 8 * most + 64)
    work.keys = <uvec32*> reserve(&at, keyed * sizeof(uvec32))
    work.best_keys = <uvec32*> reserve(&at, keyed * sizeof(uvec32))
    work.offsets = <uvec32*> reserve(&at, keyed * sizeof(uvec32))
    work.keyed_rows = <Row*> reserve(&at, keyed * sizeof(Row))
    work.goes_right = <unsigned char*> reserve(&at, data.n)
    work.shuffled = <int32_t*> reserve(&at, 4 * d)
    work.turns = <double*> reserve(&at, 8 * d)
    work.every.sortable = <int32_t*> reserve(&at, 4 * d)
    work.every.binary = <int32_t*> reserve(&at, 4 * d)
    work.tried.sortable = <int32_t*> reserve(&at, 4 * d)
    work.tried.binary = <int32_t*> reserve(&at, 4 * d)
    work.varying = <int32_t*> reserve(&at, 4 * d)
    work.stack = <Pending*> reserve(&at, (min(most, data.limits.max_depth) + 2) * sizeof(Pending))
    work.cuts = <Cut*> reserve(&at, most * sizeof(Cut))
    work.sums = <vec*> reserve(&at, 2 * data.width * sizeof(vec))
    work.blocks = <Block*> reserve(&at, (most // BLOCK + 2) * sizeof(Block))
    work.sample.values = <double*> reserve(&at, 8 * data.width + 8)
    work.sample.x_log_x = NULL
    if data.criterion > GINI and not data.weights and not data.balanced:
        work.sample.x_log_x = <double*> reserve(&at, 8 * (data.n_draws + 1 + VEC))
    return at


cdef inline uint64_t rank_of(
    const Training* data, Py_ssize_t row, Py_ssize_t column
) noexcept nogil:
    """Where X is not ranked, the 32 bits of a value serve as its rank."""
    cdef Py_ssize_t cell = row * data.n_columns + column
    return data.ranks[cell] if data.ranks else ordered_bits(data.X[cell])


cdef inline bint is_higher(const Training* data, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return data.higher[row * data.n_words + (column >> 5)] >> (column & 31) & 1


cdef inline void add_feature(
    Features* features, const Training* data, const Scratch* work, int32_t feature
) noexcept nogil:
    cdef bint binary = data.levels[work.columns[feature]] <= 2
    features.sortable[features.n_sortable] = features.binary[features.n_binary] = feature
    features.n_sortable += not binary
    features.n_binary += binary


cdef inline void sort_by_radix(
    const Training* data, Scratch* work, const uint64_t* members, Py_ssize_t n,
    const int32_t* features, Py_ssize_t count, uint64_t* lists,
) noexcept nogil:
    """Write a sorted list for each of up to VEC features, one after the other."""
    cdef Py_ssize_t i, j
    cdef Py_ssize_t columns[8]
    cdef Training own = data[0]  # a copy, which the writes to the lists cannot change
    cdef uint64_t row
    cdef int bits
    for j in range(count):
        columns[j] = work.columns[features[j]]
    for i in range(n):
        row = members[i]
        for j in range(count):
            lists[j * n + i] = rank_of(&own, row, columns[j]) << 32 | row
    for j in range(count):
        bits = bit_length(data.levels[columns[j]]) if data.ranks else 32
        radix_sort(lists + j * n, n, 32, bits, work.spare)


cdef inline void balance_classes(const Training* data, Row* rows, double* totals) noexcept nogil:
    cdef Py_ssize_t i, k, n_present = 0, n_classes = max(data.width, 2)
    for k in range(n_classes):
        totals[k] = 0
    for i in range(data.n):
        totals[<Py_ssize_t> data.targets[i]] += rows[i].weight
    for k in range(n_classes):
        n_present += totals[k] > 0
    for k in range(n_classes):
        totals[k] = data.n_draws / (n_present * totals[k]) if totals[k] else 0
    for i in range(data.n):
        rows[i].weight *= totals[<Py_ssize_t> data.targets[i]]


cdef inline Py_ssize_t weigh_rows(
    const Training* data, Scratch* work, const int32_t* draws
) noexcept nogil:
    """Weigh each row by its count, list those with weight, and return their number."""
    cdef Py_ssize_t i, kept = 0
    cdef Row* rows = work.rows
    cdef bint has_weight
    for i in range(data.n):
        rows[i].weight = 0
        if data.criterion in (SQUARES, POISSON_DEVIANCE):
            rows[i].target = data.targets[i]
        elif data.criterion >= GINI:
            rows[i].index = <Py_ssize_t> data.targets[i]
        else:
            rows[i].index = i * data.width
    for i in range(data.n_draws):
        rows[draws[i]].weight += 1
    if data.balanced:
        balance_classes(data, rows, work.sample.values)
    for i in range(data.n):
        if data.weights:
            rows[i].weight *= data.weights[i]
        has_weight = rows[i].weight > 0
        work.members[kept], work.goes_right[i] = i, has_weight
        kept += has_weight
    memset(work.members + kept, 0, 32)  # for `partition`
    return kept


cdef inline Py_ssize_t prepare_root(
    const Training* data, Scratch* work, const int32_t* draws, const int32_t* columns
) noexcept nogil:
    """Set up the scratch for one tree, and return the number of its rows."""
    cdef Py_ssize_t i, j, n = weigh_rows(data, work, draws)
    cdef double[8] numbers = [0, 1, 2, 3, 4, 5, 6, 7]
    cdef Sample* sample = &work.sample
    sample.criterion, sample.rows, sample.targets = data.criterion, work.rows, data.targets
    sample.width, sample.min_leaf, sample.n_draws = data.width, data.limits.min_leaf, data.n_draws
    sample.class_squares, sample.any_missing = 0, data.any_missing
    for i in range(data.n_draws // VEC + 1 if sample.x_log_x else 0):
        (<vec*> sample.x_log_x)[i] = computed_x_log_x((<vec*> numbers)[0] + splat(i * VEC))

    work.columns, work.every.n_sortable, work.every.n_binary = columns, 0, 0
    work.tries_in_order = data.limits.max_features >= data.d
    for j in range(data.d):
        work.tries_in_order &= columns[j] == columns[0] + j
        work.shuffled[j], work.lists[j] = j, NULL
        add_feature(&work.every, data, work, j)
    for i in range(work.every.n_sortable if n >= data.methods.fewest_listed else 0):
        j = work.every.sortable[i]
        work.lists[j] = work.list_memory + i * (n + 4)
        select_rows(data.sorted + columns[j] * data.n, data.n, work.goes_right, work.lists[j])
    cdef const uint64_t* first = work.lists[0] if work.lists[0] else work.best_list
    if not work.lists[0]:
        sort_by_radix(data, work, work.members, n, work.shuffled, 1, work.best_list)
    for i in range(n):
        work.ordered[i] = <uint32_t> first[i]
    return n
