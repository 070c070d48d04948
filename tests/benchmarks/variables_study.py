"""Measure the family-wise error rate and power of regions() and select_variables().

Usage: python tests/benchmarks/variables_study.py [section] [design ...]

It needs KPLS_DATA. The sections are regions, bands, noise, seeds and marker. RUNS sets the number
of runs per table row, and SEED their seed.
"""

import os
from itertools import combinations
from typing import NamedTuple

import numpy as np
from common import SEED, print_header, print_row, run_section_on_datasets
from scoring import score_regions
from study_data import RESPONSE_NAMES, load_sacurine, load_standardized_design
from true_effects import build_band_masks, draw_effects

import kpls

RUN_COUNT = int(os.environ.get("RUNS", 100))
BATCH_COUNT = 15
BAND_COUNT = 10


class Scenario(NamedTuple):
    """How the response is simulated.

    Attributes
    ----------
    pattern : str
        The pattern of true effects, as `draw_effects` takes it.
    signal_to_noise : int
        The standard deviation of the true mean over that of the errors.
    noise : {"normal", "t", "varying", "batches"}
        The errors are normal, Student's t on 3 degrees of freedom, heteroskedastic in the last
        column, or correlated within `BATCH_COUNT` batches of consecutive rows.
    """

    pattern: str
    signal_to_noise: int
    noise: str = "normal"


REGION_DESIGNS = ("tecator", "cookie", "gasoline", "soil", "sacurine", "Gaussian")
REGION_SCENARIOS = [
    Scenario("spikes", 20),
    Scenario("two bands", 20),
    Scenario("peaks", 20),
    Scenario("rough bands", 20),
    Scenario("none", 0),
    Scenario("spikes", 1),
    Scenario("spikes", 3),
    Scenario("two bands", 1),
    Scenario("five bands", 20),
    Scenario("half", 3),
    Scenario("half", 100),
    Scenario("spikes", 100),
    Scenario("none", 0, "t"),
    Scenario("peaks", 3, "t"),
]
NOISE_SCENARIOS = [
    Scenario("none", 0, "varying"),
    Scenario("spikes", 20, "varying"),
    Scenario("none", 0, "batches"),
    Scenario("spikes", 20, "batches"),
]
BAND_SCENARIOS = [
    Scenario("none", 0),
    Scenario("spikes", 20),
    Scenario("two bands", 20),
    Scenario("rough bands", 20),
]


def simulate_runs(Z, scenario):
    """Yield each run's result on the standardized design `Z`, and the masks of its true effects.

    The masks are boolean, of shape (effect_count, column_count).
    """
    pattern, signal_to_noise, noise = scenario
    rng = np.random.default_rng([SEED, signal_to_noise, *pattern.encode(), len(noise)])
    row_count, column_count = Z.shape
    effects_by_run = [draw_effects(pattern, column_count, rng) for _ in range(RUN_COUNT)]
    batches = np.arange(row_count) * BATCH_COUNT // row_count
    groups = batches if noise == "batches" else None

    def draw_normal():
        return rng.normal(size=row_count)

    draw_errors = {
        "normal": draw_normal,
        "t": lambda: rng.standard_t(3, row_count) / 3**0.5,
        "varying": lambda: np.exp(Z[:, -1] / 2 - 0.25) * draw_normal(),
        "batches": lambda: (rng.normal(size=BATCH_COUNT)[batches] + draw_normal()) / 2**0.5,
    }[noise]
    for effects in effects_by_run:
        signal = Z @ effects.sum(axis=0)
        y = signal * signal_to_noise / (signal.std() or 1) + draw_errors()
        # The selection does not depend on the fitted model, so the fastest one is used.
        yield kpls.PLS(0).fit(Z, y, groups=groups).result_, effects != 0


def print_error_table(design_names, scenarios, score_run):
    """Print the mean of `score_run(result, effect_masks)` for each design and scenario."""
    print_header("design", "truth", "ratio", "noise", "false", "power")
    for name in design_names:
        Z = load_standardized_design(name)
        for scenario in scenarios:
            scores = [score_run(*run) for run in simulate_runs(Z, scenario)]
            print_row(name, *scenario, *np.mean(scores, axis=0))


def score_default_regions(result, effect_masks):
    return score_regions(result.regions().member.values, effect_masks)


def report_region_errors(design_names=REGION_DESIGNS):
    """Print the error rate and power of regions, followed by those of single variables."""

    def score_run(result, effect_masks):
        is_selected = result.select_variables().p_value.values < 0.05
        variable_masks = np.eye(len(is_selected), dtype=bool)[is_selected]
        variable_scores = score_regions(variable_masks, effect_masks)
        return *score_default_regions(result, effect_masks), *variable_scores

    print_error_table(design_names, REGION_SCENARIOS, score_run)


def report_errors_by_noise(design_names=("gasoline", "sacurine")):
    """Print the error rate and power of regions under heteroskedastic or correlated errors."""
    print_error_table(design_names, NOISE_SCENARIOS, score_default_regions)


def report_band_errors(design_names=("tecator", "cookie", "Gaussian")):
    """Print the error rate and power of selecting among `BAND_COUNT` fixed contiguous bands."""

    def score_run(result, effect_masks):
        band_masks = build_band_masks(effect_masks.shape[1], BAND_COUNT, range(BAND_COUNT))
        is_selected = result.select_variables(groups=BAND_COUNT).selected.values
        return score_regions(band_masks[is_selected], effect_masks)

    print_error_table(design_names, BAND_SCENARIOS, score_run)


def compute_agreement_rate(masks_by_seed):
    """Return the fraction of pairs of seeds in which each region overlaps one of the other seed.

    Each item of `masks_by_seed` is boolean, of shape (region_count, column_count).
    """

    def has_matching_regions(masks, other_masks):
        return (masks & other_masks.any(axis=0)).any(axis=1).all()

    return np.mean(
        [
            has_matching_regions(first, second) and has_matching_regions(second, first)
            for first, second in combinations(masks_by_seed, 2)
        ]
    )


def report_seed_agreement(dataset_names=("tecator", "cookie", "gasoline")):
    """Print how often two seeds of the search agree on the regions of each real response."""
    print_header("data", "response", "seeds 0 to 4", "seeds 0 to 19", "regions at seed 0")
    for name in dataset_names:
        for response in RESPONSE_NAMES[name]:
            result = kpls.PLS(0).fit(*kpls.datasets.load(name, response)).result_
            tables = [result.regions(random_state=seed) for seed in range(20)]
            masks_by_seed = [table.member.values for table in tables]
            rates = [compute_agreement_rate(masks_by_seed[:count]) for count in (5, 20)]
            bounds = zip(tables[0]["first"].values, tables[0]["last"].values, strict=True)
            print_row(name, response, *rates, ", ".join(f"{low}–{high}" for low, high in bounds))


def report_sex_markers():
    """Print the sets of sacurine's metabolites that are associated with sex, for five seeds."""
    X, sex = load_sacurine("gender")
    result = kpls.PLS(0).fit(X, sex == "M").result_
    print_header("seed", "regions")
    for seed in range(5):
        region_masks = result.regions(random_state=seed).member.values
        print_row(seed, "; ".join(" or ".join(X.columns[mask]) for mask in region_masks))


SECTIONS = {
    "regions": report_region_errors,
    "bands": report_band_errors,
    "noise": report_errors_by_noise,
    "seeds": report_seed_agreement,
    "marker": report_sex_markers,
}

if __name__ == "__main__":
    run_section_on_datasets(SECTIONS, default="regions")
