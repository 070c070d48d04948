"""Check the intervals of PLS2, the probabilities and tests of PLSDA, and the permutation test.

Usage: python tests/benchmarks/joint_study.py [section ...]

It needs KPLS_DATA. The sections are coverage, sex, limits, rejections and binary. SEED sets the
seed of the runs.
"""

import warnings

import numpy as np
from common import SEED, format_means, print_header, print_row, run_sections
from scoring import score_regions
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from study_data import (
    RESPONSE_NAMES,
    iter_splits,
    load_arrays,
    load_sacurine,
    load_standardized_design,
)
from true_effects import draw_effects

import kpls

# The class sizes, the column count and the `mean_shift` of `simulate_classes`.
CLASS_SCENARIOS = [
    ((30, 30), 200, 0),
    ((30, 30), 200, 2),
    ((30, 30), 200, 4),
    ((85, 15), 20, 0),
    ((85, 15), 20, 1.5),
    ((100, 100), 10, 1),
    ((100, 100), 10, 3),
    ((50, 30, 20), 50, 2),
]


def load_sacurine_sex():
    metabolites, sex = load_sacurine("gender")
    return metabolites.to_numpy(), sex.to_numpy()


def report_pls2_coverage():
    """Print the fraction of test rows inside PLS2's observation intervals, for each response."""
    print_header("data, training rows", "coverage of each response")
    for name, train_size in [("cookie", 45), ("tecator", 129)]:
        response_names = RESPONSE_NAMES[name]
        X, Y = load_arrays(name, response_names)
        coverages = [
            kpls.PLS2().fit(X[train], Y[train]).result_.metrics(X[test], Y[test]).coverage
            for train, test in iter_splits(len(X), train_size, 100, SEED)
        ]
        entries = map(" ".join, zip(response_names, format_means(coverages), strict=True))
        print_row(f"{name}, {train_size}", ", ".join(entries))


def report_sex_classification():
    """Print the cross-validated AUC and log loss of three classifiers of sacurine's sex."""
    X, y = load_sacurine_sex()
    logistic = LogisticRegressionCV(Cs=20, scoring="neg_log_loss", max_iter=999)
    models = {
        "PLSDA": kpls.PLSDA(),
        'PLSDA(kernel="rbf")': kpls.PLSDA(kernel="rbf"),
        "logistic regression, ridge penalty tuned": make_pipeline(StandardScaler(), logistic),
    }
    print_header("model", "AUC", "log loss")
    for name, model in models.items():
        scores = []
        for train, test in RepeatedStratifiedKFold(n_repeats=5, random_state=SEED).split(X, y):
            probabilities = model.fit(X[train], y[train]).predict_proba(X[test])
            auc = roc_auc_score(y[test], probabilities[:, 1])
            scores.append([auc, log_loss(y[test], probabilities)])
        print_row(name, *format_means(scores))


def simulate_classes(class_sizes, column_count, mean_shift, rng):
    """Return standard normal X and class labels. Class k is shifted by `mean_shift` in column k."""
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    class_means = mean_shift * np.eye(len(class_sizes), column_count)
    return rng.normal(size=(len(labels), column_count)) + class_means[labels], labels


def report_metric_coverage():
    """Print how often each cross-validated interval covers the metric on 5,000 new rows."""
    metric_names = ["auc", "balanced_accuracy", "accuracy", "log_loss"]
    print_header("classes", "columns", "true AUC", *metric_names)
    rng = np.random.default_rng(SEED)
    for class_sizes, column_count, mean_shift in CLASS_SCENARIOS:
        test_sizes = np.multiply(class_sizes, 5000 // sum(class_sizes))
        X_test, y_test = simulate_classes(test_sizes, column_count, mean_shift, rng)
        scores = []
        for _ in range(200):
            X, y = simulate_classes(class_sizes, column_count, mean_shift, rng)
            result = kpls.PLSDA().fit(X, y).result_
            cv_metrics = result.metrics()
            test_metrics = result.metrics(X_test, y_test)
            is_covered = [
                bool(
                    cv_metrics[f"{name}_lower"] <= test_metrics[name] <= cv_metrics[f"{name}_upper"]
                )
                for name in metric_names
            ]
            scores.append([float(test_metrics.auc), *is_covered])
        print_row(" + ".join(map(str, class_sizes)), column_count, *format_means(scores))


def report_null_rejections():
    """Print the type I error rate of the permutation test, at 5% with 99 permutations.

    Each run shuffles y before the fit, which makes it independent of X.
    """
    rng = np.random.default_rng(SEED)
    metabolites, sex = load_sacurine_sex()
    spectra, fat = load_arrays("cookie")
    three_classes = np.repeat([0, 1, 2], [40, 20, 10])
    cases = {
        "PLSDA, sacurine's sex shuffled": (kpls.PLSDA, metabolites, sex),
        "PLSDA, three classes on 70 spectra": (kpls.PLSDA, spectra, three_classes),
        "PLS, cookie's fat shuffled": (kpls.PLS, spectra, fat),
    }
    print_header("case", "share of 400 runs")
    for name, (model_class, X, y) in cases.items():
        is_rejected = []
        for _ in range(400):
            result = model_class().fit(X, rng.permutation(y)).result_
            is_rejected.append(result.permutation_test(99, random_state=rng).p_value <= 0.05)
        print_row(name, *format_means(is_rejected))


def simulate_binary_response(signal, minority_fraction, rng):
    """Threshold a latent variable so that `minority_fraction` of the rows are True.

    The latent variable is `signal` scaled to standard deviation 3, plus unit-variance logistic
    noise.
    """
    noise = rng.logistic(0, 3**0.5 / np.pi, len(signal))
    latent = 3 * signal / (signal.std() or 1) + noise
    return latent < np.quantile(latent, minority_fraction)


def report_binary_selection():
    """Print, for two classes, the regions' error rate and power, and the variables' error rate."""
    print_header("design", "truth", "share of the rarer class", "false", "power", "false variable")
    rng = np.random.default_rng(SEED)
    for name in "boston", "gasoline", "tecator", "sacurine":
        Z = load_standardized_design(name)
        for pattern, minority_fraction in [("none", 0.15), ("spikes", 0.5), ("spikes", 0.15)]:
            scores = []
            for _ in range(100):
                effects = draw_effects(pattern, Z.shape[1], rng)
                y = simulate_binary_response(Z @ effects.sum(axis=0), minority_fraction, rng)
                result = kpls.PLSDA(1).fit(Z, y).result_
                is_selected = result.select_variables().selected.values
                has_false_variable = (is_selected & ~effects.any(axis=0)).any()
                region_scores = score_regions(result.regions().member.values, effects != 0)
                scores.append([*region_scores, has_false_variable])
            print_row(name, pattern, minority_fraction, *np.mean(scores, axis=0))


SECTIONS = {
    "coverage": report_pls2_coverage,
    "sex": report_sex_classification,
    "limits": report_metric_coverage,
    "rejections": report_null_rejections,
    "binary": report_binary_selection,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_sections(SECTIONS)
