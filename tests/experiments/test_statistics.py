import base64
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from avalanche_gln.experiments import (
    Comparison,
    MethodResult,
    Run,
    compare,
    plot_accuracy_against_memory,
)
from avalanche_gln.experiments._reporting import statistics
from avalanche_gln.streams import from_tensors, read_tensors, split_digits


def row(*seeds, label="row", future=False):
    """One experience, with a run for each array of hits."""
    runs = []
    for seed, hits in enumerate(seeds):
        run = Run(seed, "", [[hits.mean()]], [0.0], [1], [1], {"bytes": [1]}, n_tested=[len(hits)])
        runs.append(replace(run, hits=base64.b64encode(np.packbits(hits)).decode()))
    return MethodResult(label, label, {}, "custom", False, False, future, runs)


def right(start, stop):
    return (np.arange(1000) >= start) & (np.arange(1000) < stop)


def test_the_interval_has_the_noise_of_seeds_and_of_test_samples():
    scores = [0.8, 0.83, 0.9]
    noisy = row(*(right(0, 1000 * score) for score in scores))
    low, high = stats.ttest_1samp(scores, 0).confidence_interval()
    without_counts = replace(noisy, runs=[replace(run, n_tested=[]) for run in noisy.runs])
    assert statistics.interval(without_counts) == pytest.approx((high - low) / 2)
    assert statistics.interval(noisy) > (high - low) / 2
    low, high = stats.binomtest(800, 1000).proportion_ci(method="wilson")
    assert statistics.interval(row(*[right(0, 800)] * 3)) == pytest.approx((high - low) / 2, 0.01)


def test_a_difference_must_stand_out_from_the_seeds():
    ours, theirs = [900, 700, 850], [600, 650, 700]
    p = statistics.p_value(*(row(*(right(0, n) for n in counts)) for counts in (ours, theirs)))
    assert p == pytest.approx(stats.ttest_rel(ours, theirs).pvalue)


def test_a_difference_that_every_seed_repeats_must_stand_out_from_the_test_samples():
    first = row(*[right(0, 900)] * 3, label="first")
    close, far = row(*[right(20, 915)] * 3, label="close"), row(*[right(0, 850)] * 3, label="far")
    assert statistics.p_value(close, first) == pytest.approx(2 * stats.binom.cdf(15, 35, 0.5))
    assert statistics.p_value(first, first) == 1
    bound = row(*[right(0, 990)] * 3, label="bound", future=True)
    lines = Comparison({}, {}, [far, close, first, bound]).table().splitlines()[1:]
    assert [line.split()[0] for line in lines] == ["bound", "first", "close", "far"]
    assert [("best" in line, "≈" in line) for line in lines] == [(0, 0), (1, 0), (0, 1), (0, 0)]


def test_rows_at_chance_and_rows_that_learn_nothing_are_flagged():
    methods = ["slda", "naive(lr=0.3)", "naive(lr=1e-9, label=idle)"]
    result = compare(methods, scenario="class", seeds=[0], progress=False)
    assert result.configuration["chance"] == pytest.approx(0.1, abs=0.005)
    expected = [1 / 2, 1 / 4, 1 / 6, 1 / 8, 1 / 10]
    assert result.configuration["chance_when_trained"] == pytest.approx(expected, abs=0.02)
    assert result["slda"].flags == result["naive(lr=0.3)"].flags == []
    assert result["idle"].flags[0] == "near chance"
    assert result["idle"].flags[1].startswith("did not learn")

    run = result["slda"].runs[0]
    assert run.n_tested == [len(test.dataset) for test in split_digits().test_stream]
    parts = np.split(statistics._hits(run), np.cumsum(run.n_tested))[:-1]
    assert [part.mean() for part in parts] == pytest.approx(run.matrix[-1])
    assert run.predict_seconds > 0


def test_always_guessing_the_commonest_class_is_chance():
    x, _ = read_tensors(split_digits().train_stream[0].dataset)
    pairs = [(0 * x[:100], np.arange(100) < 10)]
    result = compare("naive(epochs=9)", from_tensors(pairs, pairs), seeds=[0], progress=False)
    assert result.methods[0].mean("acc") == result.configuration["chance"] == 0.9
    assert "near chance" in result.methods[0].flags


@pytest.mark.parametrize("n", [8, 36, 1000])
def test_a_perfect_score_is_not_certain(n):
    low, _ = stats.binomtest(n, n).proportion_ci(method="wilson")
    assert statistics.interval(row(*[np.ones(n, bool)] * 3)) == pytest.approx(1 - low)


@pytest.mark.parametrize(("chance", "drawn"), [(0.01, False), (0.75, True)])
def test_close_rows_are_told_apart_in_a_plot(chance, drawn):
    rows = [row(right(0, 850), label="small"), row(right(0, 950), label="large")]
    for one, mebibytes in zip(rows, (87, 146), strict=True):
        one.runs[0].sizes["bytes"] = [mebibytes * 2**20]
    (ax,) = plot_accuracy_against_memory(Comparison({"chance": chance}, {}, rows)).axes
    assert ("chance" in ax.get_legend().get_texts()[-1].get_text()) == drawn
    assert (ax.get_ylim()[0] < 100 * chance) == drawn
    assert sum(87 <= tick <= 146 for tick in ax.get_xticks()) >= 3
