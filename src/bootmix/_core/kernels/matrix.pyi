from bootmix._core.arrays import Array

class MatrixView:
    def view(self, X: Array, weights: Array | None, subset: Array | None, block: int) -> None: ...
