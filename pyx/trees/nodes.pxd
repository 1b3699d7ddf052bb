# A tree's nodes, in preorder: a node's left child is the next one.

from libc.stdint cimport int32_t


cdef struct Node:
    # As bootmix.ensemble._trees.tree.NODE. A leaf is its own right child, and its threshold is NaN.
    int32_t feature
    float threshold  # rows at or below it go left
    int32_t right
    int32_t leaf  # its number or, for an inner node, -1 if missing values go left and -2 if right
