"""One task of a job array, given its number; or, given "merge", the interval from them all."""

import pickle
import sys
from pathlib import Path

import numpy as np

from bootmix.stats import bootstrap

x, task = np.random.default_rng(0).lognormal(size=20_000), sys.argv[1]
if task == "merge":
    parts = [pickle.loads(path.read_bytes()) for path in sorted(Path().glob("part-*.pickle"))]
    result = bootstrap((x,), np.mean, n_resamples=0, bootstrap_result=parts)
    print(len(result.bootstrap_distribution), "resamples:", np.round(result.confidence_interval, 1))
else:
    options = {"rng": int(task), "checkpoint": f"part-{task}.checkpoint"}
    # Only the merge needs BCa's jackknife.
    part = bootstrap((x,), np.mean, n_resamples=2000, method="percentile", **options)
    Path(f"part-{task}.pickle").write_bytes(pickle.dumps(part))
