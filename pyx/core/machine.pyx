"""What this CPU can run and how the kernels were built."""

from libc.stdlib cimport atoi, getenv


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
    """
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
