import csv
import json
import pickle
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import markdown
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from avalanche_gln import experiments
from avalanche_gln.experiments import Comparison, MethodResult, Run

AWKWARD = r"=1+1 <script>|*a*_$\frac{$ 5% & ../[x](y)"


def run(seed, final):
    matrix = [[1.0, 0.75], [final, 0.9]]
    return Run(
        seed,
        f"key{seed}",
        matrix,
        [0.5, 0.5],
        [1, 2],
        [1, 1],
        {"bytes": [10, 2**21]},
        predict_seconds=25e-6,
    )


def row(label, *runs):
    return MethodResult(label, "ewc", {"lr": 0.1}, "tuned", True, False, None, list(runs))


COMPARISON = Comparison(
    {"benchmark": "<i>", "scenario": "domain", "n_experiences": 2, "validation": 0.0}
    | {"chance": 0.5, "classes": {"seed 0": [["<b>cat</b>"], ["dog"]]}},
    {"torch": "2"},
    [
        row("_lost", Run(0, "key", error="broke")),
        replace(
            row(AWKWARD, run(0, 0.1), Run(1, "key", error="<b>broke</b>")), flags=["near chance"]
        ),
        row("ewc", run(0, 0.5), run(1, 0.7)),
    ],
)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    COMPARISON.save(folder)
    return folder


def test_the_table_holds_the_figures_worked_out_by_hand():
    _, first, second, third = (re.split(r"  +", line) for line in str(COMPARISON).splitlines())
    # Two seeds 10 points apart: a standard error of 5, times t's 12.706.
    assert first[:6] == ["ewc", "75.0 ± 63.5", "best", "83.3", "-40.0", "25.0"]
    assert first[6:] == ["3.00 s", "25 µs", "2.0 MiB", "yes", "no", "?", "tuned", "2"]
    assert (second[1:3], second[-2:]) == (["50.0", "? -25.0"], ["1 of 2", "near chance"])
    assert third[1] == "failed"


def test_results_load_again_and_other_files_are_refused(out, tmp_path):
    assert Comparison.load(out) == COMPARISON
    text = (out / "results.json").read_text()
    newer = json.dumps(json.loads(text) | {"version": 3})
    for content, cause in [(text[:99], "damaged"), ("[]", "no comparison"), (newer, "version 3")]:
        (tmp_path / "results.json").write_text(content)
        with pytest.raises(ValueError, match=cause):
            Comparison.load(tmp_path)


def test_csv_has_unrounded_numbers_and_no_formula(out):
    _, second, first = csv.DictReader((out / "results.csv").read_text().splitlines())
    assert float(first["a"]) == pytest.approx(2.5 / 3)
    assert (second["method"], second["acc_std"], second["failed"]) == ("'" + AWKWARD, "", "1")


def test_a_label_stays_text_in_markdown_and_latex(out):
    page = Page(markdown.markdown((out / "results.md").read_text(), extensions=["tables"]))
    assert set(page.tags) == {"table", "thead", "tbody", "tr", "th", "td"}
    assert page.tags.count("td") == 3 * page.tags.count("th")
    assert (
        r"1+1 \textless{}script\textgreater{}\textbar{}{*}a{*}\_\$\textbackslash{}frac\{\$ 5\% \& "
        r"../{[}x]\allowbreak(y)$^{{s}\,{\dagger}\,{!}}$ & 50.0 & $-$90.0 &"
    ) in (out / "results.tex").read_text()


def test_the_report_is_self_contained_and_shows_labels_and_errors_as_text(out):
    page = Page((out / "report.html").read_text())
    assert page.tags.count("img") == 6
    assert all(link.startswith("data:") for link in page.links)
    assert not {"script", "b", "i"} & set(page.tags)
    assert {AWKWARD, "<b>broke</b>", "<b>cat</b>"} <= set(page.texts)


def test_tensorboard_has_one_run_per_method_and_seed_of_the_latest_comparison(out, tmp_path):
    def runs(folder):
        return sorted(str(f.parent.relative_to(folder)) for f in folder.rglob("events.*"))

    assert len(runs(out / "tensorboard")) == 3
    events = EventAccumulator(str(out / "tensorboard" / "ewc" / "seed1")).Reload()
    curve = events.Scalars("AccuracyMatrix/ACC")
    assert [(e.step, round(e.value, 4)) for e in curve] == [(1, 1.0), (2, 0.8)]
    assert events.Tags()["images"] == ["AccuracyMatrix/HeatMap"]

    from avalanche_gln.experiments._reporting.outputs import _write_tensorboard

    for runs_now in ([run(0, 0.5), run(1, 0.7)], [run(1, 0.3)], [run(1, 0.3)]):
        _write_tensorboard(replace(COMPARISON, methods=[row("ewc", *runs_now)]), tmp_path)
    assert runs(tmp_path) == ["ewc/seed1"]
    events = EventAccumulator(str(tmp_path / "ewc" / "seed1")).Reload()
    assert events.Scalars("AccuracyMatrix/ACC")[-1].value == pytest.approx(0.6)


def test_a_flag_is_in_every_output(out):
    for name in ("results.json", "results.csv", "results.md", "results.tex", "report.html"):
        assert "near chance" in (out / name).read_text()
    events = [file.read_bytes() for file in (out / "tensorboard").rglob("events.*")]
    assert sum(b"near chance" in content for content in events) == 1
    legend = experiments.plot_forgetting(COMPARISON).axes[0].get_legend().get_texts()
    assert legend[1].get_text().split()[-2:] == ["(near", "chance)"]


@pytest.mark.parametrize("size", [11, 50])
def test_large_matrices_share_one_colour_bar(size):
    long = Run(0, "", [[0.5] * size] * size, [0.5] * size, sizes={"bytes": [1] * size})
    configuration = COMPARISON.configuration | {"n_experiences": size}
    figure = experiments.plot_matrices(
        Comparison(configuration, {}, [row("a", long), row("b", long)])
    )
    assert len(figure.axes) == 3


def test_format_2_still_loads():
    folder = Path(__file__).parent / "format-2"
    comparison = Comparison.load(folder)
    for stored in csv.DictReader((folder / "results.csv").read_text().splitlines()):
        (now,) = (
            r
            for r in csv.DictReader(comparison.table("csv").splitlines())
            if r["method"] == stored["method"]
        )
        for name in ("acc", "acc_ci", "p_to_best", "predict_seconds", "trials"):
            assert float(now[name] or -1) == pytest.approx(float(stored[name] or -1))
        assert now["flags"] == stored["flags"]


def test_a_pickle_from_before_a_field_existed_takes_its_default():
    old = row("ewc", run(0, 0.5))
    del vars(old)["flags"], vars(old.runs[0])["n_tested"]
    assert pickle.loads(pickle.dumps(old)) == row("ewc", run(0, 0.5))


def test_the_plots_draw_the_measurements():
    def first_line(figure):
        return figure.axes[0].lines[0].get_xydata().astype(float).round(6).tolist()

    assert first_line(experiments.plot_forgetting(COMPARISON)) == [[0, 100], [1, 75]]
    assert first_line(experiments.plot_forgetting(COMPARISON, 1)) == [[1, 90]]
    assert first_line(experiments.plot_accuracy_against_time(COMPARISON)) == [[3, 75]]
    assert first_line(experiments.plot_accuracy_against_memory(COMPARISON)) == [[2, 75]]
    assert experiments.plot_forgetting(COMPARISON).axes[0].lines[-1].get_ydata() == [50, 50]
    ewc, _, bar = experiments.plot_matrices(COMPARISON).axes
    assert bar.get_ylim() == (0, 100)
    assert [text.get_text() for text in ewc.texts] == ["100", "75", "60", "90"]
