"""The size and power of the permutation test in designs with groups.

Usage: python tests/benchmarks/permutation_study.py [null runs] [runs with an effect] [design ...]
"""

import sys

import numpy as np
from common import print_header, print_row

import kpls

PERMUTATION_COUNT = 19
COLUMN_COUNT = 6
EFFECT_SIZE = 3.0  # in standard deviations of a column's group effect, and of its noise
UNEQUAL_SIZES = [2, 3, 3, 4, 4, 5, 5, 6, 7, 9, 10, 12]

# The sizes of the groups, the number of scans of each sample, and where y varies.
DESIGNS = {
    "20 pairs": ([2] * 20, 1, "within"),
    "12 pairs, 3 scans each": ([2] * 12, 3, "within"),
    "8 blocks of 6": ([6] * 8, 1, "within"),
    "3 blocks of 16": ([16] * 3, 1, "within"),
    "20 samples, 3 scans each": ([1] * 20, 3, "replicates"),
    "12 unequal groups, effect within": (UNEQUAL_SIZES, 1, "within"),
    "12 unequal groups, effect between": (UNEQUAL_SIZES, 1, "between"),
}


def simulate_data(design, is_classification, has_effect, rng):
    """Return X, y and groups. Both X and y have group effects, except for balanced classes."""
    sizes, scan_count, variation = DESIGNS[design]
    groups = np.repeat(np.arange(len(sizes)), sizes)
    if variation == "within":
        # Every group has the same ascending series, as in before/after pairs or a dose series.
        signal = np.concatenate([np.linspace(-1, 1, size) for size in sizes])
        signal /= signal.std()
        y = signal + 0.5 * rng.normal(size=len(sizes))[groups] + 0.3 * rng.normal(size=len(groups))
    else:
        signal = rng.permutation(np.resize([-1.0, 1.0], len(sizes)))[groups]
        y = signal + 0.3 * rng.normal(size=len(sizes))[groups]
        if variation == "between":
            y += 0.5 * rng.normal(size=len(groups))
    if is_classification:
        is_paired = max(sizes) == 2
        y = (signal if is_paired else y) > 0
    X = rng.normal(size=(len(sizes), COLUMN_COUNT))[groups]
    X += rng.normal(size=X.shape)
    if has_effect:
        X[:, :3] += EFFECT_SIZE * signal[:, None]
    scans = np.repeat(np.arange(len(groups)), scan_count)
    X = X[scans] + 0.1 * rng.normal(size=(len(scans), COLUMN_COUNT))
    return X, y[scans], groups[scans]


def measure_rejection_rate(design, is_classification, has_effect, run_count):
    """Return the fraction of simulated data sets in which the test rejects at the 5% level."""
    rng = np.random.default_rng(0)
    method = kpls.PLSDA if is_classification else kpls.PLS
    rejection_count = 0
    for _ in range(run_count):
        X, y, groups = simulate_data(design, is_classification, has_effect, rng)
        result = method(max_components=2, cv=3).fit(X, y, groups=groups).result_
        table = result.permutation_test(PERMUTATION_COUNT, random_state=rng)
        rejection_count += table.p_value.item() <= 0.05
    return rejection_count / run_count


if __name__ == "__main__":
    null_run_count, effect_run_count = map(int, sys.argv[1:3] or [1000, 200])
    print_header("design", "PLS, no effect", "PLS, effect", "PLSDA, no effect", "PLSDA, effect")
    for design in sys.argv[3:] or DESIGNS:
        rates = [
            measure_rejection_rate(design, is_classification, has_effect, run_count)
            for is_classification in (False, True)
            for has_effect, run_count in [(False, null_run_count), (True, effect_run_count)]
        ]
        print_row(design, *(f"{rate:.3f}" for rate in rates))
