import csv
import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import markdown
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from avalanche_gln import experiments
from avalanche_gln.experiments import Comparison, MethodResult, Run

AWKWARD = r"=1+1 <script>|*a*_$\frac{$ 5% & ../[x](y)"


def run(seed, final):
    matrix = [[1.0, 0.75], [final, 0.9]]
    return Run(seed, f"key{seed}", matrix, [0.5, 0.5], [1, 2], [1, 1], {"bytes": [10, 2**21]})


def row(label, *runs):
    return MethodResult(label, "ewc", {"lr": 0.1}, "tuned", True, False, None, list(runs))


COMPARISON = Comparison(
    {"benchmark": "<i>", "scenario": "domain", "n_experiences": 2, "validation": 0.0},
    {"torch": "2"},
    [
        row("ewc", run(0, 0.5), run(1, 0.7)),
        row(AWKWARD, run(0, 0.1), Run(1, "key", error="<b>broke</b>")),
        row("_lost", Run(0, "key", error="broke")),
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
    assert first[:7] == ["ewc", "75.0 ± 7.1", "83.3", "-40.0", "25.0", "3.00 s", "2.0 MiB"]
    assert first[7:] == ["yes", "no", "?", "tuned", "2"]
    assert (second[1], second[-1], third[1]) == ("50.0", "1 of 2", "failed")


def test_results_load_again_and_other_files_are_refused(out, tmp_path):
    assert Comparison.load(out) == COMPARISON
    text = (out / "results.json").read_text()
    newer = json.dumps(json.loads(text) | {"version": 2})
    for content, cause in [(text[:99], "damaged"), ("[]", "no comparison"), (newer, "version 2")]:
        (tmp_path / "results.json").write_text(content)
        with pytest.raises(ValueError, match=cause):
            Comparison.load(tmp_path)


def test_csv_has_unrounded_numbers_and_no_formula(out):
    first, second, _ = csv.DictReader((out / "results.csv").read_text().splitlines())
    assert float(first["a"]) == pytest.approx(2.5 / 3)
    assert (second["method"], second["acc_std"], second["failed"]) == ("'" + AWKWARD, "", "1")


def test_a_label_stays_text_in_markdown_and_latex(out):
    page = Page(markdown.markdown((out / "results.md").read_text(), extensions=["tables"]))
    assert set(page.tags) == {"table", "thead", "tbody", "tr", "th", "td"}
    assert page.tags.count("td") == 3 * page.tags.count("th")
    assert (
        r"=1+1 \textless{}script\textgreater{}\textbar{}{*}a{*}\_\$\textbackslash{}frac\{\$ 5\% \& "
        r"../{[}x](y) & 50.0 & 66.7 & $-90.0$ &"
    ) in (out / "results.tex").read_text()


def test_the_report_is_self_contained_and_shows_labels_and_errors_as_text(out):
    page = Page((out / "report.html").read_text())
    assert page.tags.count("img") == 5
    assert all(link.startswith("data:") for link in page.links)
    assert not {"script", "b", "i"} & set(page.tags)
    assert {AWKWARD, "<b>broke</b>"} <= set(page.texts)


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


def test_the_plots_draw_the_measurements():
    def first_line(figure):
        return figure.axes[0].lines[0].get_xydata().astype(float).round(6).tolist()

    assert first_line(experiments.plot_forgetting(COMPARISON)) == [[0, 100], [1, 75]]
    assert first_line(experiments.plot_forgetting(COMPARISON, 1)) == [[1, 90]]
    assert first_line(experiments.plot_accuracy_against_time(COMPARISON)) == [[3, 75]]
    assert first_line(experiments.plot_accuracy_against_memory(COMPARISON)) == [[2, 75]]
    ewc, _ = experiments.plot_matrices(COMPARISON).axes
    assert [text.get_text() for text in ewc.texts] == ["100", "75", "60", "90"]
