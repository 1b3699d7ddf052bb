"""Short published tables with known answers."""

import numpy as np

# Efron and Tibshirani (1993), An Introduction to the Bootstrap: Tables 3.1, 10.1, 14.1 and 2.1.
# fmt: off
LAW_LSAT = np.array([576, 635, 558, 578, 666, 580, 555, 661, 651, 605, 653, 575, 545, 572, 594])
LAW_GPA = np.array([3.39, 3.3, 2.81, 3.03, 3.44, 3.07, 3, 3.43, 3.36, 3.13, 3.12, 2.74, 2.76,
    2.88, 2.96])
PATCH_Y = np.array([-1200, 2601, -2705, 1982, -1290, 351, -638, -2719])
PATCH_Z = np.array([8406, 2342, 8187, 8459, 4795, 3516, 4796, 10238])
SPATIAL_A = np.array([48, 36, 20, 29, 42, 42, 20, 42, 22, 41, 45, 14, 6, 0, 33, 28, 34, 4, 32, 24,
    47, 41, 24, 26, 30, 41])
MOUSE_TREATED = np.array([94, 197, 16, 38, 99, 141, 23])
MOUSE_CONTROL = np.array([52, 104, 146, 10, 50, 31, 40, 27, 46])

# Davison and Hinkley (1997), Bootstrap Methods and their Application: Table 1.2, from Proschan.
AIRCONDIT_HOURS = np.array([3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487])

# Hastie, Tibshirani and Friedman (2009), The Elements of Statistical Learning: Table 8.1.
ESL_MIXTURE = np.array([-0.39, 0.12, 0.94, 1.67, 1.76, 2.44, 3.72, 4.28, 4.92, 5.53, 0.06, 0.48,
    1.01, 1.68, 1.80, 3.25, 4.12, 4.60, 5.28, 6.22])
