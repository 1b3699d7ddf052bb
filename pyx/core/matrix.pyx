"""A data matrix as the kernels take it: float32 or float64, in any layout, and in blocks."""

from cython cimport floating


cdef class MatrixView:
    def view(
        self, const floating[:, :] X, const double[::1] weights, const int64_t[::1] subset,
        Py_ssize_t block,
    ):
        self.arrays = X, weights, subset
        self.rows = Rows(
            NULL, floating is float, X.shape[0] if subset is None else subset.shape[0], X.shape[1],
            X.strides[0], X.strides[1], block, NULL, NULL,
        )
        if self.rows.n:
            self.rows.data = <const char*> &X[0, 0]
            if weights is not None:
                self.rows.weights = &weights[0]
            if subset is not None:
                self.rows.subset = &subset[0]
