"""Merge the sums of blocks."""


def add_in_order(totals, blocks):
    for block in blocks:
        totals = totals + block
    return totals
