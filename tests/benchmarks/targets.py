"""Time kpls against its peers, and report whether each speed target is met.

Usage: python tests/benchmarks/targets.py [section ...]

It needs a git clone, the bench extra, ikpls, KPLS_DATA, and R with pls, multcomp and susieR.
"""

import warnings

import targets_linear
import targets_smoothers
from common import print_header, run_sections

SECTIONS = {
    "paths": targets_linear.time_paths,
    "bare": targets_linear.time_bare_fits,
    "intervals": targets_linear.time_intervals,
    "regions": targets_linear.time_regions,
    "tuning": targets_smoothers.time_kernel_tuning,
    "calibration": targets_linear.time_calibration_workflow,
    "folds": targets_linear.time_cross_validation,
    "tall": targets_linear.time_tall_cross_validation,
    "joint": targets_linear.time_pls2_and_permutations,
    "exact": targets_smoothers.time_exact_kernel_solvers,
    "smoothers": targets_smoothers.time_smoothers,
    "kernels": targets_smoothers.time_approximate_kernel_solvers,
    "cluster": targets_linear.time_dask_cluster,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_header("job", "kpls", "peer", "peer's time", "ratio", "target", "met")
    run_sections(SECTIONS)
