"""`comm=` on real MPI ranks, and the scripts that the manual gives to `sbatch`."""

import re
from pathlib import Path

CHECKS = Path(__file__).with_name("on_three_ranks.py")
EXAMPLES = Path(__file__).parents[2] / "docs/examples/cluster"


def test_fits_to_shards(mpiexec):
    expected = re.findall(r"def (check_\w+)", CHECKS.read_text())
    assert mpiexec(3, "-m", "mpi4py", CHECKS).split() == expected


def test_the_hybrid_example(mpiexec):
    printed = mpiexec(2, "-m", "mpi4py", EXAMPLES / "sharded_mixture.py", OMP_NUM_THREADS="1")
    assert printed.split() == ["means:", "[0", "5]"]


def test_the_pool_example(mpiexec, tmp_path):
    printed = mpiexec(3, "-m", "mpi4py.futures", EXAMPLES / "pooled_bootstrap.py", cwd=tmp_path)
    assert printed.split() == ["standard", "error:", "0.007"]
    assert (tmp_path / "mean.checkpoint").stat().st_size > 8 * 9999


def test_the_job_array_example(mpiexec, tmp_path):
    for task in "01":
        mpiexec(1, EXAMPLES / "job_array.py", task, cwd=tmp_path)
    printed = mpiexec(1, EXAMPLES / "job_array.py", "merge", cwd=tmp_path)
    assert printed.split() == ["4000", "resamples:", "[1.6", "1.7]"]
