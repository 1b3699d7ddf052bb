"""Integers with equal or given chances, as `Generator.choice` of NumPy 2.1 draws them."""


def choose(bits, n, count, replace):
    """`count` integers below n, from a bit generator's words, each split into two halves."""

    def halves():
        while True:
            yield from reversed(divmod(int(bits.random_raw()), 2**32))

    stream = halves()

    def below(bound):
        products = (half * bound for half in stream)
        return 0 if bound == 1 else next(p >> 32 for p in products if p % 2**32 >= 2**32 % bound)

    if replace:
        return [below(n) for _ in range(count)]
    if n > 10_000 and count > n // 50:
        items = list(range(n))
    else:  # Floyd's method
        items = []
        for last in range(n - count, n):
            item = below(last + 1)
            items.append(last if item in items else item)
    for i in reversed(range(len(items) - count, len(items))):
        j = below(i + 1)
        items[i], items[j] = items[j], items[i]
    return items[len(items) - count :]


def choose_by_chance(bits, edges, count):
    """For each of `count` uniform numbers, how many of the edges are at or below it."""
    return [sum(edges <= (int(word) >> 11) / 2**53) for word in bits.random_raw(count)]
