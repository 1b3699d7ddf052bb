"""What this CPU can run, how busy it is, and how the kernels were built."""

from array import array

from cython.parallel cimport prange
from libc.stdio cimport FILE, fclose, fopen, fscanf
from libc.stdlib cimport atoi, getenv
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec


cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define RUNS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))
    #define RUNS_AVX512 \\
        (RUNS_AVX2 && HAS("avx512f") && HAS("avx512dq") && HAS("avx512bw") && HAS("avx512vl"))

    #ifdef _OPENMP
    #include <omp.h>
    #define WITH_OPENMP 1
    #else
    #define omp_get_max_threads() 1
    #define WITH_OPENMP 0
    #endif

    static _Thread_local double last_look, last_wait;
    """
    double last_look, last_wait
    bint RUNS_AVX2, RUNS_AVX512, WITH_OPENMP, BOOTMIX_BOUNDSCHECK
    const char* C_COMPILER "__VERSION__"
    int omp_get_max_threads()


VARIANTS = ("baseline",) + ("avx2",) * RUNS_AVX2 + ("avx512",) * RUNS_AVX512
OPENMP = WITH_OPENMP
BOUNDSCHECK = BOOTMIX_BOUNDSCHECK
COMPILER = C_COMPILER.decode()


def max_threads():
    """The threads that OpenMP offers the calling thread, and that Slurm has given this task."""
    cdef const char* slurm = getenv("SLURM_CPUS_PER_TASK")
    cdef int given = atoi(slurm) if slurm else 0
    return min(omp_get_max_threads(), given) if given > 0 else omp_get_max_threads()


cdef double own_share_of_waiting(double least) noexcept nogil:
    """Linux counts the nanoseconds for which each thread has been ready but had no core."""
    global last_look, last_wait
    cdef double wait = last_wait
    cdef timespec now
    cdef FILE* counts = fopen("/proc/thread-self/schedstat", "r")
    if counts:
        fscanf(counts, "%*s %lf", &wait)
        fclose(counts)
    clock_gettime(CLOCK_MONOTONIC, &now)
    cdef double look = now.tv_sec + 1e-9 * now.tv_nsec, seconds = 1e-9 * (wait - last_wait)
    cdef double share = seconds / (look - last_look) if seconds > least else 0
    last_look, last_wait = look, wait
    return share


def shares_of_waiting(int n_threads, double least):
    """For each thread, the share of the time since its last call that it spent waiting for a core.

    A wait of no more than `least` seconds counts as none.
    """
    cdef double[::1] shares = array("d", [0]) * n_threads
    cdef int k
    for k in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        shares[k] = own_share_of_waiting(least)
    return list(shares)
