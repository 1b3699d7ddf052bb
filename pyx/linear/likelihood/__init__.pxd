# Inline building blocks that every kernel shares.
