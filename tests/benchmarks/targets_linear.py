"""The sections of targets.py on linear PLS. Each prints rows of the table of speed targets."""

import tempfile

import numpy as np
from internals import clear_max_t_cache
from peers import time_ikpls_cross_validation, time_ikpls_fit, time_r_code, time_r_pls_loo
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import GridSearchCV, KFold, permutation_test_score
from study_data import load_arrays, simulate_gaussian_data
from timing import measure_seconds, print_comparison, print_time_limit, profile_run
lazy import dask.array as da
lazy from dask.distributed import Client, LocalCluster

import kpls


def compute_path_and_errors(X, y):
    """Fit 30 components, and compute the DoF path and the coefficients' standard errors."""
    result = kpls.PLS(30, noise=1.0).fit(X, y).result_
    return result.path, result.conf_int(adjust="none", target="estimate")


def time_path(X, y):
    return measure_seconds(lambda: compute_path_and_errors(X, y))


def time_selection(X, y, **options):
    """Return the seconds of a fit that selects among 30 components, by default by 10-fold CV."""
    return measure_seconds(lambda: kpls.PLS(max_components=30, **options).fit(X, y))


def time_paths():
    """Time a fit with its DoF and standard errors against peers that compute neither."""
    for name in ("ozone", "tecator", "cookie"):
        X, y = load_arrays(name)
        peer_seconds = measure_seconds(lambda: PLSRegression(min(30, X.shape[1])).fit(X, y))
        job_name = f"path + DoF + SE, {name}"
        seconds = time_path(X, y)
        print_comparison(job_name, seconds, "scikit-learn bare fit", peer_seconds, max_ratio=1)

    shapes = [(100_000, 200), (20_000, 400), (200, 20_000), (100, 50_000), (1_000_000, 100)]
    for row_count, column_count in shapes:
        X, y = simulate_gaussian_data(row_count, column_count)
        memory_ratio = profile_run(lambda: compute_path_and_errors(X, y)).peak_bytes / X.nbytes
        job_name = (
            f"path + DoF + SE, {row_count:,} × {column_count:,} (extra memory {memory_ratio:.2f} X)"
        )
        seconds = time_path(X, y)
        print_comparison(job_name, seconds, "ikpls bare fit", time_ikpls_fit(X, y), max_ratio=0.5)

    # Check on the last shape that the time is linear in the row count.
    subset_seconds = time_path(X[:100_000], y[:100_000])
    seconds = time_path(X, y)
    print_comparison("the same", seconds, "a tenth of the rows", subset_seconds, max_ratio=12)


def time_bare_fits():
    """Time a fit that computes only the coefficients."""

    def compare_with_ikpls(label, X, y):
        seconds = measure_seconds(lambda: kpls.PLS(30).fit(X, y).coef_)
        print_comparison(f"bare fit, {label}", seconds, "ikpls", time_ikpls_fit(X, y), max_ratio=1)

    for name in ("ozone", "tecator", "cookie"):
        compare_with_ikpls(name, *load_arrays(name))
    for row_count, column_count in [(100_000, 200), (200, 20_000), (3000, 2000), (500, 500)]:
        X, y = simulate_gaussian_data(row_count, column_count)
        compare_with_ikpls(f"{row_count:,} × {column_count:,}", X, y)


def time_intervals():
    """Time simultaneous intervals, the bootstrap and variable selection, with no max-t cache."""

    def compute_intervals(X, y):
        clear_max_t_cache()
        result = kpls.PLS(noise="dof").fit(X, y).result_
        return result.cov(), result.conf_int(target="estimate")

    def run_bootstrap(result):
        clear_max_t_cache()
        return result.bootstrap()

    def select_variables(X, y, **options):
        clear_max_t_cache()
        return kpls.PLS(5).fit(X, y).result_.select_variables(**options)

    X, y = load_arrays("tecator")
    result = kpls.PLS(14, noise="dof").fit(X, y).result_
    with tempfile.NamedTemporaryFile() as file:
        np.savetxt(file.name, result.cov())
        setup_code = f'library(multcomp); V <- unname(as.matrix(read.table("{file.name}")))'
        peer_seconds = time_r_code(setup_code, "confint(glht(parm(rep(0, 100), V), diag(100)))")
    seconds = measure_seconds(lambda: compute_intervals(X, y))
    job_name = "selection, cov and max-t, tecator"
    print_comparison(job_name, seconds, "multcomp's confint", peer_seconds, max_ratio=1 / 50)

    peer_seconds = measure_seconds(lambda: [PLSRegression(14).fit(X, y) for _ in range(1000)])
    seconds = measure_seconds(lambda: run_bootstrap(result))
    job_name = "1,000 bootstrap fits with max-t, tecator"
    print_comparison(job_name, seconds, "loop over PLSRegression", peer_seconds, max_ratio=0.1)

    for name, (X, y), limit_seconds in [
        ("cookie", load_arrays("cookie"), 1),
        ("200 × 20,000", simulate_gaussian_data(200, 20_000), 10),
    ]:
        seconds = measure_seconds(lambda: select_variables(X, y))
        print_time_limit(f"select_variables, {name}", seconds, limit_seconds)
        seconds = measure_seconds(lambda: select_variables(X, y, groups=10))
        print_time_limit("the same, ten bands", seconds, limit_seconds)


def time_regions():
    """Time the search for regions with an effect, against time limits and R's susieR."""
    X, y = load_arrays("cookie")
    seconds = measure_seconds(lambda: kpls.PLS(5).fit(X, y).result_.regions())
    print_time_limit("regions, cookie", seconds, limit_seconds=1)
    with tempfile.NamedTemporaryFile() as file:
        np.savetxt(file.name, np.c_[y, X])
        setup_code = f'library(susieR); D <- as.matrix(read.table("{file.name}"))'
        peer_seconds = time_r_code(setup_code, "susie(D[, -1], D[, 1])")
    print_comparison("the same", seconds, "susieR", peer_seconds, max_ratio=0.5)

    X, y = simulate_gaussian_data(200, 20_000)
    seconds = measure_seconds(lambda: kpls.PLS(5).fit(X, y).result_.regions())
    print_time_limit("regions, 200 × 20,000", seconds, limit_seconds=15)


def time_calibration_workflow():
    """Time a fit with spectral preprocessing, and one prediction interval from a saved model."""
    X, y = kpls.datasets.load("cookie")
    preprocessed = kpls.PLS(preprocess=[kpls.SNV(), kpls.SavitzkyGolay(11, 2, 1)])
    plain = kpls.PLS()
    seconds = measure_seconds(lambda: preprocessed.fit(X, y))
    plain_seconds = measure_seconds(lambda: plain.fit(X, y))
    job_name = "default fit with SNV and a derivative, cookie"
    print_comparison(job_name, seconds, "plain fit", plain_seconds, max_ratio=2)

    for container_name, spectra in [("array", X.to_numpy()), ("DataFrame", X.rename(columns=str))]:
        with tempfile.TemporaryDirectory() as directory:
            kpls.PLS(8).fit(spectra, y).result_.save(f"{directory}/model.nc")
            saved_model = kpls.load(f"{directory}/model.nc")
        peer = PLSRegression(8).fit(spectra, y)
        first_row = spectra[:1]
        seconds = measure_seconds(lambda: saved_model.predict(first_row, "observation"))
        peer_seconds = measure_seconds(lambda: peer.predict(first_row))
        job_name = f"loaded model, one interval, {container_name}"
        print_comparison(job_name, seconds, "scikit-learn's predict", peer_seconds, max_ratio=1)


def time_cross_validation():
    """Time 10-fold and leave-one-out selection. The latter is compared with the faster peer."""
    for name, response in [("tecator", "water"), ("cookie", "fat")]:
        X, y = load_arrays(name, response)
        search = GridSearchCV(
            PLSRegression(),
            {"n_components": range(1, 31)},
            cv=KFold(10),
            scoring="neg_mean_squared_error",
        )
        seconds = time_selection(X, y)
        peer_seconds = measure_seconds(lambda: search.fit(X, y))
        job_name = f"10-fold selection, {name}"
        print_comparison(job_name, seconds, "GridSearchCV", peer_seconds, max_ratio=1 / 20)

        peer_seconds, peer_name = min(
            (time_r_pls_loo(name, X.shape[1], response), "R's pls"),
            (time_ikpls_cross_validation(X, y, fold_labels=np.arange(len(y))), "ikpls"),
        )
        seconds = time_selection(X, y, select="loo")
        print_comparison(f"leave-one-out, {name}", seconds, peer_name, peer_seconds, max_ratio=0.5)


def time_tall_cross_validation():
    """Time 10-fold selection on data with many more rows than columns."""
    X, y = simulate_gaussian_data(100_000, 200)
    seconds = time_selection(X, y)
    job_name = "10-fold selection, 100,000 × 200"
    print_comparison(job_name, seconds, "ikpls bare fit", time_ikpls_fit(X, y), max_ratio=1)
    peer_seconds = time_ikpls_cross_validation(X, y, fold_labels=np.arange(len(y)) % 10)
    print_comparison("the same", seconds, "ikpls fast CV", peer_seconds, max_ratio=0.5)

    multi_response_seconds = time_selection(X, X[:, :20] + y[:, None])
    job_name = "the same for 20 responses"
    print_comparison(job_name, multi_response_seconds, "one response", seconds, max_ratio=4)

    shapes = [(400_000, 25), (120_000, 130), (12_000, 100), (20_000, 400), (8000, 1000)]
    for row_count, column_count in shapes:
        X, y = simulate_gaussian_data(row_count, column_count)
        X += 3  # column means far from zero force a shifted copy of each block of rows
        seconds = time_selection(X, y)
        job_name = f"10-fold selection, {row_count:,} × {column_count:,}, not centred"
        print_comparison(job_name, seconds, "ikpls bare fit", time_ikpls_fit(X, y), max_ratio=1)


def time_pls2_and_permutations():
    """Time PLS2 and the permutation test. The latter's peers are extrapolated to 1,000 fits."""
    X, y = simulate_gaussian_data(20_000, 200)
    Y = X[:, :20] + np.random.default_rng(1).normal(size=(len(y), 20)) + y[:, None]
    seconds = measure_seconds(lambda: kpls.PLS2(30).fit(X, Y).coef_)
    job_name = "PLS2, bare fit, 20,000 × 200 × 20"
    print_comparison(job_name, seconds, "ikpls", time_ikpls_fit(X, Y), max_ratio=1)

    X, y = load_arrays("cookie")
    seconds = measure_seconds(lambda: kpls.PLS().fit(X, y).result_.permutation_test(999))
    permutations = np.random.default_rng(0).permuted(np.tile(y, (50, 1)), axis=1)
    loop_seconds = measure_seconds(lambda: [kpls.PLS().fit(X, row) for row in permutations])
    peer_seconds = loop_seconds * 1000 / len(permutations)
    peer_name = "loop over PLS().fit, from 50"
    print_comparison("999 permutations, cookie", seconds, peer_name, peer_seconds, max_ratio=1 / 5)

    search = GridSearchCV(PLSRegression(), {"n_components": range(1, 31)})
    two_fit_seconds = measure_seconds(
        lambda: permutation_test_score(search, X, y, n_permutations=1)
    )
    peer_name = "permutation_test_score, from 2"
    print_comparison("the same", seconds, peer_name, two_fit_seconds * 1000 / 2, max_ratio=1 / 50)


def time_dask_cluster():
    """Time the path on a Dask array that exceeds the total memory of two local workers."""
    X = da.random.default_rng(0).normal(size=(4_000_000, 100), chunks=(20_000, 100))
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="500MB",
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, Client(cluster):
        y = X[:, :5].sum(axis=1).compute() + np.random.default_rng(1).normal(size=len(X))
        seconds = time_path(X, y)
        sum_seconds = measure_seconds(lambda: X.sum().compute())
    job_name = "path + DoF + SE, 3.2 GB in Dask on workers with 1 GB"
    print_comparison(job_name, seconds, "one pass of X.sum()", sum_seconds, max_ratio=None)
