"""Merge the sums of blocks. NumPy does not promise an order for its additions."""


def add_in_order(double[::1] totals, const double[:, :] blocks):
    cdef Py_ssize_t block, j
    if blocks.shape[1] != totals.shape[0]:
        raise ValueError("The blocks and the totals differ in size.")
    with nogil:
        for block in range(blocks.shape[0]):
            for j in range(totals.shape[0]):
                totals[j] += blocks[block, j]
