import numpy as np
import pytest
from scipy import stats

from qajax.metrics.paired import paired_difference

STUDIES = 1500


def simulate(seeds, articles, seed_sd, article_sd, noise_sd, effect=0.0):
    """Studies on uneven articles, and the true standard error of their mean.

    Each question's difference has a part that all seeds share and a part of its own, and the second has heavy tails.
    """
    rng = np.random.default_rng(0)
    sizes = np.ceil(rng.lognormal(3.8, 0.6, articles)).astype(int)
    by_seed = rng.normal(0, seed_sd, (STUDIES, seeds, 1))
    by_article = rng.normal(0, article_sd, (STUDIES, 1, articles)) * np.sqrt(0.5 + 0.5 * sizes.mean() / sizes)
    flips = rng.binomial(sizes, 0.05, (2, STUDIES, seeds, articles))
    totals = (effect + by_seed + by_article) * sizes + (flips[0] - flips[1]) * noise_sd / np.sqrt(0.095)
    found = [paired_difference(each, sizes, span=100) for each in totals]
    return found, np.std([each.mean for each in found])


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize(
    "noise",
    [(0, 0, 30), (1.5, 0, 5), (0, 8, 5), (0.7, 3, 30)],
    ids=["questions alone", "mostly seeds", "mostly articles", "all three"],
)
def test_the_interval_covers_the_truth_and_is_no_wider_than_so_few_seeds_demand(seeds, noise):
    found, error = simulate(seeds, 35, *noise, effect=2.0)
    coverage = np.mean([each.low <= 2.0 <= each.high for each in found])
    width = np.mean([each.high - each.low for each in found]) / (2 * error)
    print(f"coverage {coverage:.3f}, half-width {width:.2f} standard errors")
    assert 0.93 <= coverage <= 0.99
    # The yardstick is a t interval that somehow knew of every source of noise.
    assert width < stats.t.ppf(0.975, seeds - 1)


def test_where_articles_dominate_the_interval_is_not_held_to_the_few_seeds():
    found, error = simulate(3, 35, 0, 8, 5)
    assert np.mean([each.high - each.low for each in found]) / (2 * error) < 2.3


def test_few_articles_are_covered_too():
    found, _ = simulate(3, 5, 0.3, 8, 10)
    assert np.mean([each.low <= 0 <= each.high for each in found]) >= 0.93


@pytest.mark.parametrize("noise", [(1.5, 0, 5), (0, 8, 5), (0.7, 3, 30)])
def test_the_detectable_effect_is_detected_about_four_times_in_five(noise):
    found, _ = simulate(3, 35, *noise)
    effect = np.sqrt(np.mean([each.detectable**2 for each in found]))
    assert 0.75 < np.mean([each.low + effect > 0 for each in found]) < 0.9


def test_one_article_gives_the_paired_t_interval_and_one_seed_gives_none():
    differences = np.array([0.5, 2.0, 1.1])
    found = paired_difference(10 * differences[:, None], np.array([10]))
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(differences, 0).confidence_interval())
    alone = paired_difference(np.array([[3.0, 1.0]]), np.array([1, 3]))
    assert (alone.mean, alone.low, alone.detectable) == (1.0, None, None)


@pytest.mark.parametrize("expected", [0.5, 2, 3.5, 6, 12])
@pytest.mark.parametrize("count", [30, 600])
def test_the_interval_covers_a_change_to_a_few_questions_that_all_seeds_share(count, expected):
    """The plain t interval misses whenever the sample has none of those questions, and often when it has few."""
    sizes, share = np.full(15, count // 15), expected / count
    fixed = np.random.default_rng(0).binomial(sizes, share, (400, 1, 15))
    found = [paired_difference(100.0 * each.repeat(3, axis=0), sizes, span=100) for each in fixed]
    assert np.mean([each.low <= 100 * share <= each.high for each in found]) >= 0.94
    assert all(-100 <= each.low < each.high <= 100 for each in found)


def test_the_least_width_leaves_an_interval_from_ample_variation_alone():
    totals, sizes = np.random.default_rng(0).normal(0, 300, (3, 35)), np.full(35, 60)
    assert paired_difference(totals, sizes, span=100).high == paired_difference(totals, sizes).high


def test_without_variation_or_a_range_there_is_no_interval():
    found = paired_difference(np.full((3, 7), 0.1), np.ones(7, int))
    assert (found.low, found.high, found.detectable) == (None, None, None)
