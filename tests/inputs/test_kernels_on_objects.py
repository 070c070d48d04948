"""User-defined kernels on rows that are not numbers, such as strings and graphs."""

import numpy as np
import pandas as pd
import pytest
from support import assert_close

import kpls


def count_letters(words):
    return np.array([[word.count(letter) for letter in "0123"] for word in words])


def compute_letter_kernel(first_words, second_words):
    return np.inner(count_letters(first_words), count_letters(second_words))


def compute_edge_kernel(first_graphs, second_graphs):
    return np.outer(count_edges(first_graphs), count_edges(second_graphs))


def count_edges(adjacency_matrices):
    return np.array([matrix.sum() for matrix in adjacency_matrices])


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.DataFrame])
def test_string_kernel_matches_linear_kernel_on_letter_counts(container, rng):
    words = ["".join(rng.choice(list("012"), rng.integers(3, 9))) for _ in range(40)]
    y = np.array([word.count("1") for word in words]) + rng.normal(size=40) / 9
    new_words = ["0112", "333"]
    new_counts = count_letters(new_words)
    result = kpls.KernelRidge(0.1, kernel=compute_letter_kernel).fit(container(words), y).result_
    linear = kpls.KernelRidge(0.1, kernel="linear", scale=False, noise="dof")
    linear.fit(count_letters(words), y)
    assert_close(result.values(container(new_words)), linear.predict(new_counts))
    outliers = result.outliers(new_words)
    assert_close(outliers.novelty, linear.result_.outliers(new_counts).novelty, rtol=1e-6)
    assert outliers.outlier.values.tolist() == [False, True]


def test_graph_kernel_accepts_matrices_of_different_sizes(rng):
    graphs = [rng.random((size, size)) < 0.5 for size in rng.integers(3, 8, size=30)]
    y = 2.0 * count_edges(graphs)
    model = kpls.KernelPLS(kernel=compute_edge_kernel).fit(graphs, y)
    assert_close(model.predict(graphs[:3]), y[:3])
