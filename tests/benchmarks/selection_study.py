"""Measure the test error of each rule that selects model complexity, on random splits.

Usage: python tests/benchmarks/selection_study.py [pls] [defaults]

If KPLS_DATA is set, prostate and kin32fh are included. If METHODS is set, the section "defaults"
runs only the estimators whose class names start with it.
"""

import os

import numpy as np
from common import print_header, print_row, run_sections
from scipy.stats import gmean
from scoring import compute_mse, is_covered
from study_data import RegressionProblem, iter_splits, load_arrays, load_prostate

import kpls

ALL_RULES = ["cv", "cv-1se", "loo", "reml", "gcv", "aic", "bic", "gmdl"]
PENALTY_ONLY_RULES = ["loo", "reml"]  # compared only for estimators with a penalty `alpha`
PLS_RULES = ["bic", "bic-unguarded", "bic-naive", "aic", "gmdl", "gcv", "cv-1se"]


def iter_multivariate_problems():
    """Yield a `RegressionProblem` for each data set with several inputs and each training size."""
    specifications = [
        ("ozone", None, 50),
        ("ozone", None, 150),
        ("boston", None, 50),
        ("boston", None, 380),
        ("tecator", "water", 129),
        ("tecator", "fat", 129),
        ("gasoline", None, 45),
        ("cookie", "fat", 39),
        ("cookie", "water", 39),
    ]
    if "KPLS_DATA" in os.environ:
        specifications.append(("kin32fh", None, 60))
        yield RegressionProblem("prostate", *load_prostate(), train_size=67)
    for name, response, train_size in specifications:
        label = f"{name} {response}" if response else name
        yield RegressionProblem(label, *load_arrays(name, response), train_size)


def iter_univariate_problems():
    """Yield a `RegressionProblem` for mcycle and for four noisy sine curves."""
    yield RegressionProblem("mcycle", *load_arrays("mcycle"), train_size=90)
    rng = np.random.default_rng(0)
    scenarios = [(30, 4, 0.3), (100, 20, 0.3), (100, 3, 1.0), (300, 60, 0.2)]
    for train_size, frequency, sigma in scenarios:
        X = rng.uniform(size=(2000, 1))
        y = np.sin(frequency * X[:, 0]) + sigma * rng.normal(size=len(X))
        yield RegressionProblem("sine", X, y, train_size)


def report_pls_rules():
    """Print PLS's test MSE under each rule over that under cross-validation.

    "No veto" minimizes the cross-validation error over all steps, including those whose DoF is
    not valid. The last columns are median component counts, and the coverage of test responses.
    """
    print_header(
        "data, training rows",
        *PLS_RULES,
        "cv, no veto",
        "components: cv / bic / naive",
        'coverage of interval="cv"',
    )
    mse_ratios = []
    for name, X, y, train_size in iter_multivariate_problems():
        test_mses = []
        component_counts = []
        coverages = []
        for train, test in iter_splits(len(y), train_size, split_count=100):
            cv_result = kpls.PLS().fit(X[train], y[train]).result_
            by_rule = {rule: cv_result.select(rule) for rule in PLS_RULES}
            unrestricted = cv_result.at(int(cv_result.scores_by_step.argmin("step")))
            results = [cv_result, *by_rule.values(), unrestricted]
            test_mses.append([compute_mse(result.values(X[test]), y[test]) for result in results])
            component_counts.append(
                [cv_result.step, by_rule["bic"].step, by_rule["bic-naive"].step]
            )
            coverages.append(is_covered(cv_result.predict(X[test], "cv"), y[test]).mean())
        mean_mses = np.mean(test_mses, axis=0)
        mse_ratios.append(mean_mses[1:] / mean_mses[0])
        medians = " / ".join(f"{median:g}" for median in np.median(component_counts, axis=0))
        print_row(f"{name}, {train_size}", *mse_ratios[-1], medians, f"{np.mean(coverages):.3f}")
    print_row("geometric mean", *gmean(mse_ratios), "", "")
    print_row("worst", *np.max(mse_ratios, axis=0), "", "")


def compute_mse_ratios(model, rules, problem):
    """Return the mean test MSE under each of `rules`, divided by the smallest of those means."""
    _, X, y, train_size = problem
    test_mses = []
    for train, test in iter_splits(len(y), train_size, split_count=20):
        result = model.fit(X[train], y[train]).result_
        predictions = [result.select(rule).values(X[test]) for rule in rules]
        test_mses.append([compute_mse(values, y[test]) for values in predictions])
    mean_mses = np.mean(test_mses, axis=0)
    return mean_mses / mean_mses.min()


def report_rules_by_method():
    """Print each rule's test MSE over the best rule's: geometric mean / maximum over data sets."""
    print_header("method", *ALL_RULES)
    for model in [
        kpls.PLS(),
        kpls.PCR(),
        kpls.Ridge(),
        kpls.KernelPLS(),
        kpls.KernelPCR(),
        kpls.KernelRidge(),
        kpls.KNN(),
        kpls.SmoothingSpline(),
        kpls.LocalPolynomial(),
    ]:
        method_name = type(model).__name__
        if not method_name.startswith(os.environ.get("METHODS", "")):
            continue
        has_penalty = "alpha" in model.get_params()
        rules = [rule for rule in ALL_RULES if has_penalty or rule not in PENALTY_ONLY_RULES]
        problems = iter_univariate_problems() if model.one_input else iter_multivariate_problems()
        mse_ratios = [
            compute_mse_ratios(model, rules, problem)
            for problem in problems
            if problem.train_size <= 300
        ]
        cells = {
            rule: f"{gmean(ratios):.2f} / {ratios.max():.2f}"
            for rule, ratios in zip(rules, np.transpose(mse_ratios), strict=True)
        }
        print_row(method_name, *(cells.get(rule, "") for rule in ALL_RULES))


SECTIONS = {"pls": report_pls_rules, "defaults": report_rules_by_method}

if __name__ == "__main__":
    run_sections(SECTIONS)
