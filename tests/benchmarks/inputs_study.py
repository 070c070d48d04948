"""Compare kernel models with a tuned Gaussian process, and check their tests of the inputs.

Usage: python tests/benchmarks/inputs_study.py [errors | selection] [data ...]

It needs KPLS_DATA. RUNS sets the number of runs or splits per table cell, and SEED their seed.
"""

import os
import warnings

import numpy as np
from common import SEED, print_header, print_row, run_section_on_datasets
from internals import compute_true_effect
from peers import build_gaussian_process
from scoring import compute_mse, is_covered
from sklearn.datasets import make_friedman1, make_friedman2, make_friedman3
from study_data import (
    RegressionProblem,
    iter_real_problems,
    iter_splits,
    load_arrays,
    standardize_columns,
)

import kpls

RUN_COUNT = int(os.environ.get("RUNS", 0))  # 0 selects each section's default
# The (name, training size) pairs that the table of errors omits.
OMITTED_PROBLEMS = {("ozone", 50), ("boston", 50), ("sacurine", 130)}
# The form of the true function, and the ratio of its standard deviation to the noise's.
SELECTION_SCENARIOS = [
    ("none", 1),
    ("linear", 3),
    ("additive", 3),
    ("product", 3),
    ("jump", 3),
    ("additive", 10),
    ("jump", 10),
]
# The differences within 10 consecutive pairs of rows, of shape (10, 20).
PAIR_CONTRASTS = np.eye(20)[::2] - np.eye(20)[1::2]


def iter_problems():
    """Yield the real problems with at most 300 training rows, then Friedman's three."""
    for name, X, y, train_size in iter_real_problems():
        if (name, train_size) not in OMITTED_PROBLEMS:
            yield RegressionProblem(name, X, y, min(train_size, 300))
    for name, make_data, sigma in [
        ("Friedman 1", make_friedman1, 1.0),
        ("Friedman 2", make_friedman2, 125.0),
        ("Friedman 3", make_friedman3, 0.1),
    ]:
        X, y = make_data(1200, noise=sigma, random_state=SEED)
        yield RegressionProblem(name, X, y, train_size=200)


def report_test_errors(dataset_names=()):
    """Print the test RMSE over the Gaussian process's, and in brackets over that of linear PLS.

    An empty `dataset_names` selects all data sets.
    """
    print_header("data, training rows", "KernelPLS", "KernelRidge", "share with learned scales")
    for name, X, y, train_size in iter_problems():
        if dataset_names and name not in dataset_names:
            continue
        kernel_models = [kpls.KernelPLS(), kpls.KernelRidge()]
        models = [*kernel_models, build_gaussian_process(X.shape[1]), kpls.PLS()]
        split_count = RUN_COUNT or (20 if train_size < 100 else 6)
        test_mses = []
        has_learned_scales = []
        for train, test in iter_splits(len(y), train_size, split_count, SEED):
            for model in models:
                model.fit(X[train], y[train])
            test_mses.append([compute_mse(model.predict(X[test]), y[test]) for model in models])
            for model in kernel_models:
                has_learned_scales.append(isinstance(model.result_.settings["gamma"], dict))
        *kernel_rmses, process_rmse, linear_rmse = np.sqrt(np.mean(test_mses, axis=0))
        cells = [f"{rmse / process_rmse:.3f} ({rmse / linear_rmse:.2f})" for rmse in kernel_rmses]
        print_row(f"{name}, {train_size}", *cells, np.mean(has_learned_scales))


def build_true_function(form, X, input_indices):
    """Return a function of the three columns `input_indices`, mapping (rows, columns) to (rows,).

    `form` is "none", "linear", "additive", "product" or "jump". Each term of the function is
    scaled to unit standard deviation on the rows of `X`.
    """
    input_means = X[:, input_indices].mean(axis=0)
    input_sds = X[:, input_indices].std(axis=0)
    jump_threshold = np.median(standardize_columns(X[:, input_indices[0]]))

    def evaluate_terms(X_new):
        a, b, c = ((X_new[:, input_indices] - input_means) / input_sds).T
        terms_by_form = {
            "none": [0 * a],
            "linear": [a, -b, c],
            "additive": [np.sin(2 * a), abs(b), np.tanh(c)],
            "product": [a * b, c],
            "jump": [(a > jump_threshold) + 1e-9 * a, np.exp(b.clip(-3, 3)), c],
        }
        return np.transpose(terms_by_form[form])

    term_weights = 1 / evaluate_terms(X).std(axis=0).clip(min=1e-300)
    return lambda X_new: evaluate_terms(X_new) @ term_weights


def is_effect_covered(result, true_function, X, column_index):
    """Return whether the band of `result.effects` covers the column's whole true effect."""
    true_effect = compute_true_effect(true_function, X, column_index)
    return is_covered(result.effects(column_index), true_effect).all()


def simulate_input_selection(X, form, signal_to_noise):
    """Return the means over runs of the five scores that `report_input_selection` prints."""
    rng = np.random.default_rng([SEED, signal_to_noise, *form.encode()])
    row_count, column_count = X.shape
    X_pairs = X[: PAIR_CONTRASTS.shape[1]]
    scores = []
    for run_index in range(RUN_COUNT or 50):
        input_indices = rng.choice(column_count, 3, replace=False)
        true_function = build_true_function(form, X, input_indices)
        signal = true_function(X)
        sigma = signal.std() / signal_to_noise or 1
        y = signal + sigma * rng.normal(size=row_count)
        # The tests and bands do not depend on the fitted model, so the fastest one is used.
        result = kpls.KNN(5).fit(X, y).result_

        active_indices = input_indices[:0] if form == "none" else input_indices
        null_indices = np.delete(np.arange(column_count), active_indices)
        active_index = 0 if form == "none" else active_indices[run_index % 3]
        null_index = null_indices[run_index % len(null_indices)]
        is_selected = result.select_variables().selected.values
        differences = result.predict(X_pairs, contrasts=PAIR_CONTRASTS, adjust="max-t")
        scores.append(
            [
                is_selected[null_indices].any(),
                is_selected[active_indices].sum() / 3,
                is_effect_covered(result, true_function, X, active_index),
                is_effect_covered(result, true_function, X, null_index),
                is_covered(differences, PAIR_CONTRASTS @ true_function(X_pairs)).all(),
            ]
        )
    return np.mean(scores, axis=0)


def report_input_selection(dataset_names=("ozone", "boston", "kin32fh")):
    """Print the family-wise error rate and power of the input tests, and three coverages.

    The coverages are simultaneous: of the effect of an active input, of the effect of a null
    input, and of 10 differences between rows. Each design is 200 random rows of a data set.
    """
    print_header("data", "truth", "ratio", "false", "power", "effect", "no effect", "contrasts")
    for name in dataset_names:
        X, _ = load_arrays(name)
        X = X[np.random.default_rng(SEED).permutation(len(X))[:200]]
        for form, signal_to_noise in SELECTION_SCENARIOS:
            scores = simulate_input_selection(X, form, signal_to_noise)
            print_row(name, form, signal_to_noise, *scores)


SECTIONS = {"errors": report_test_errors, "selection": report_input_selection}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_section_on_datasets(SECTIONS, default="errors")
