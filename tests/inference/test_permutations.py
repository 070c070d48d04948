"""The permutation test: its statistic, its refits, and what it permutes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest, f_regression
from support import METHODS, assert_close, make_regression_data

import kpls
from kpls.inference.permutation import ResponsePermuter

X, y = make_regression_data()


def record_draws(monkeypatch, result, permutation_count=19):
    """Return the table of a permutation test, and its responses (permutations, n, responses)."""
    draws = []
    original = ResponsePermuter.draw_responses

    def record_draw(permuter, rng):
        draws.append(original(permuter, rng))
        return draws[-1]

    with monkeypatch.context() as patch:
        patch.setattr(ResponsePermuter, original.__name__, record_draw)
        table = result.permutation_test(permutation_count)
    return table, np.array(draws)


@pytest.mark.parametrize("name", METHODS)
def test_strong_effect_gets_smallest_p_value_with_every_method(name):
    model = clone(METHODS[name])
    inputs = X[:, 0] if model.one_input else X
    result = model.fit(inputs, y + 2 * X[:, 0]).result_
    assert result.permutation_test(9).p_value == 0.1


@pytest.mark.parametrize(
    ("model", "Y"),
    [
        (kpls.PLS(), y),
        (kpls.Ridge(), y),
        (kpls.PLS(select="bic"), y),
        (kpls.SparsePLS(max_components=2, sparsity=[0.2, 0.8]), y),
        (kpls.KernelPLS(gamma="shared"), y),
        (kpls.PLS(preprocess=SelectKBest(f_regression, k=2)), y),
        (kpls.PLS2(), np.c_[y, y**2]),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_each_permutation_repeats_model_selection(model, Y, monkeypatch):
    result = clone(model).fit(X, Y).result_
    table, draws = record_draws(monkeypatch, result, permutation_count=12)
    refits = [clone(model).fit(X, permuted.squeeze()).result_ for permuted in draws]
    statistics = np.array([refit.permutation_test(1).statistic for refit in refits])
    assert_close(np.sort(draws[0], axis=0).squeeze(), np.sort(Y, axis=0))
    assert table.permuted_step.values.tolist() == [refit.step for refit in refits]
    assert_close(1 + table.permuted, 1 + statistics, rtol=1e-7)
    assert table.p_value == (1 + (table.permuted >= table.statistic).sum()) / 13


def test_statistic_is_relative_error_reduction_at_requested_step():
    result = kpls.PLS().fit(X, y).result_
    table = result.at(1).permutation_test(5)
    assert_close(table.statistic, 1 - result.cv.error[1] / result.cv.error[0])
    assert (table.permuted_step == 1).all()
    assert result.at(0).permutation_test(5).p_value == 1


def test_n_jobs_does_not_change_permutations():
    result = kpls.PLS().fit(X, y).result_
    assert result.permutation_test(30).equals(result.permutation_test(30, n_jobs=2))


@pytest.mark.parametrize("sizes", [[4] * 12, [2, 3, 3, 4, 4, 4, 5, 5, 6, 7, 9], range(2, 14)])
@pytest.mark.parametrize("within_group_sd", [0, 0.3])
def test_null_p_values_are_uniform_with_groups(sizes, within_group_sd, rng):
    group_count = len(sizes)
    groups = np.repeat(range(group_count), sizes)
    p_values = []
    for _ in range(60):
        X = rng.normal(size=(group_count, 3))[groups] + 0.2 * rng.normal(size=(len(groups), 3))
        y = rng.normal(size=group_count)[groups] + within_group_sd * rng.normal(size=len(groups))
        result = kpls.PLS(2).fit(X, y, groups=groups).result_
        p_values.append(result.permutation_test(19, random_state=rng).p_value)
    assert 0.33 < np.mean(p_values) < 0.67
    assert np.mean(np.less_equal(p_values, 0.1)) <= 0.25


def test_three_groups_show_effect_within_but_not_between_them():
    groups = np.arange(40) % 3
    within = kpls.PLS().fit(X, y, groups=groups).result_
    assert within.permutation_test(99).p_value == 0.01
    between = kpls.PLS().fit(X + 9 * groups[:, None], y[::-1] + 9 * groups, groups=groups).result_
    assert between.permutation_test(99).p_value > 0.05


@pytest.mark.parametrize("method", [kpls.PLS, kpls.PLSDA])
@pytest.mark.parametrize("sizes", [[2] * 20, [4] * 12, range(2, 14)])
@pytest.mark.parametrize("effect", ["within", "between"])
def test_effects_within_and_between_groups_are_detected(method, sizes, effect, rng):
    groups = np.repeat(range(len(sizes)), sizes)
    if effect == "within":
        signal = np.concatenate([np.linspace(-1, 1, size) for size in sizes])
    else:
        signal = 2.0 * (groups % 2) - 1
    X = rng.normal(size=(len(sizes), 5))[groups] + rng.normal(size=(len(groups), 5))
    X[:, :3] += 5 * signal[:, None]
    y = signal > 0 if method is kpls.PLSDA else signal + 0.1 * rng.normal(size=len(groups))
    result = method(2).fit(X, y, groups=groups).result_
    assert result.permutation_test(39).p_value <= 0.05


def test_permuted_classes_are_valid_labels_in_unequal_groups(monkeypatch, rng):
    groups = np.repeat(range(9), range(2, 11))
    labels = rng.integers(2, size=len(groups))
    labels[[-1, -12]] = 2  # a rare class
    X = rng.normal(size=(len(groups), 3))
    result = kpls.PLSDA(1).fit(X, labels, groups=groups).result_
    _, indicators = record_draws(monkeypatch, result, permutation_count=60)
    assert np.isin(indicators, [0, 1]).all()
    assert (indicators.sum(axis=2) == 1).all()
    assert indicators.any(axis=1).all()


@pytest.mark.parametrize("is_paired", [True, False])
def test_scans_of_one_sample_move_together_within_groups(is_paired, monkeypatch, rng):
    samples = np.arange(24).repeat(3)
    X = rng.normal(size=(24, 3))[samples] + 0.1 * rng.normal(size=(72, 3))
    if is_paired:
        model = kpls.PLSDA(1).fit(X, samples % 2, groups=samples // 2)
    else:
        model = kpls.PLS(1).fit(X, rng.normal(size=24)[samples], groups=samples // 6)
    table, draws = record_draws(monkeypatch, model.result_)
    assert table.shuffled == "groups, and the replicates within them"
    assert not np.ptp(draws.reshape(19, 24, 3), axis=2).any()


def test_repeated_scans_in_few_pairs_move_together(rng):
    X = rng.normal(size=(10, 10)).repeat(4, axis=0) + 0.05 * rng.normal(size=(40, 10))
    labels = (np.arange(10) % 2).repeat(4)
    groups = pd.MultiIndex.from_arrays([np.arange(40) // 8, np.zeros(40)])
    result = kpls.PLSDA(2).fit(X, labels, groups=groups).result_
    assert result.permutation_test(3).shuffled == "groups, and the replicates within them"


def test_exchanged_group_means_are_rescaled_to_recipient_size(monkeypatch, rng):
    # Three single rows with large values, and three groups of 100 rows with a mean of zero.
    groups = np.repeat(range(6), [1, 1, 1, 100, 100, 100])
    y = rng.normal(size=303)
    y[3:] -= np.repeat(y[3:].reshape(3, 100).mean(axis=1), 100)
    y[:3] = [-0.8, 0, 0.8]
    result = kpls.PLS(1).fit(rng.normal(size=(303, 2)), y, groups=groups).result_
    _, draws = record_draws(monkeypatch, result)
    large_group_means = draws[:, 3:103].mean(axis=1)
    assert 0.05 < np.abs(large_group_means).max() < 0.1


def test_null_p_values_are_uniform_with_strong_covariate(rng):
    p_values = []
    for _ in range(20):
        y = 10 * X[:, 0] + rng.normal(size=len(X))
        result = kpls.PLS(1, covariates=[0]).fit(X, y).result_
        p_values.append(result.permutation_test(19).p_value)
    assert 0.33 < np.mean(p_values) < 0.7


def test_effect_on_two_or_three_classes_is_detected():
    for labels in (y > 0, np.digitize(y, [-0.5, 0.5])):
        assert kpls.PLSDA().fit(X, labels).result_.permutation_test(49).p_value == 0.02


def test_separate_responses_get_separate_p_values():
    Y = np.c_[y, np.arange(40) % 7]
    table = kpls.PLS().fit(X, Y).result_.permutation_test(19)
    assert table.p_value[0] == 0.05
    assert table.p_value[1] > 0.05
