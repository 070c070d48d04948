"""The simulated distribution of max |t|, against R's multcomp and exact special cases."""

import numpy as np
import pytest
from scipy import integrate, stats
from support import load_reference

import kpls
from kpls.inference.max_t import compute_t_quantile, compute_t_tail, simulate_max_t


def compute_equicorrelated_tail(threshold, test_count, correlation):
    """Return P(max |z| > threshold), by integrating over the common factor."""

    def compute_integrand(common):
        shifts = np.array([-common, common]) * correlation**0.5
        single_tail = stats.norm.sf((threshold + shifts) / (1 - correlation) ** 0.5).sum()
        family_tail = -np.expm1(test_count * np.log1p(-min(single_tail, 1 - 1e-16)))
        return stats.norm.pdf(common) * family_tail

    return integrate.quad(compute_integrand, -12, 12, points=[-threshold, threshold], epsabs=0)[0]


def test_max_t_matches_multcomp(ozone):
    reference = load_reference("peers")
    table = kpls.OLS(noise="dof").fit(*ozone).result_.conf_int()
    assert table.critical_value == pytest.approx(reference["ozone_ols_critical"], abs=0.02)
    np.testing.assert_allclose(table.p_value, reference["ozone_ols_p"], atol=0.02)
    for dataset, component_count, expected in [("ozone", 4, 2.840), ("tecator", 14, 3.38)]:
        result = kpls.PLS(component_count, noise=1.0).fit(*kpls.datasets.load(dataset)).result_
        critical_value = result.conf_int(target="estimate").critical_value
        assert critical_value == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("test_count", "correlation"), [(5, 0.3), (50, 0.9), (2000, 0.5)])
def test_max_t_matches_the_integral_for_equal_correlations(test_count, correlation):
    factor = np.full((test_count, 1), correlation**0.5)
    distribution = simulate_max_t(factor, np.full(test_count, 1 - correlation), df=np.inf)
    critical_value = compute_t_quantile(distribution.compute_per_comparison_alpha(0.05), df=np.inf)
    assert compute_equicorrelated_tail(critical_value + 0.02, test_count, correlation) < 0.05
    assert compute_equicorrelated_tail(critical_value - 0.02, test_count, correlation) > 0.05
    p_value = distribution.adjust_p_values(compute_t_tail(7.0, df=np.inf))
    expected = compute_equicorrelated_tail(7.0, test_count, correlation)
    assert p_value == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("df", [2.0, 15.0])
def test_max_t_over_all_directions_of_a_plane_equals_scheffes_bound(df):
    angles = np.linspace(0, np.pi, 500)
    distribution = simulate_max_t(np.c_[np.cos(angles), np.sin(angles)], np.zeros(500), df)
    critical_value = compute_t_quantile(distribution.compute_per_comparison_alpha(0.05), df)
    assert stats.f.sf(critical_value**2 / 2, 2, df) == pytest.approx(0.05, abs=0.002)
