"""Every Python example in the README and the docs runs, and every link leads somewhere."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

from avalanche_gln.experiments import compare
from avalanche_gln.experiments._catalog import methods

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors(page):
    """As GitHub and the site make them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name_of)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("example.py").write_text("\n".join(examples(page)), "utf-8")
    runpy.run_path("example.py", run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_to_files_and_headings(page):
    assert list(broken_links(page)) == []


def test_a_broken_link_is_noticed(tmp_path):
    (tmp_path / "b.md").write_text("## The `B`, too\n```sh\n# comment\n```\n")
    (page := tmp_path / "a.md").write_text(
        '# A\n[](#a) [](b.md#the-b-too) [](#b) [](b.md#comment) [](c.md) <img src="d.png">'
    )
    assert list(broken_links(page)) == ["#b", "b.md#comment", "c.md", "d.png"]


def test_the_contributors_example_is_a_method_in_one_file(tmp_path, monkeypatch):
    [code] = [code for code in examples(ROOT / "docs/contributing.md") if "METHOD =" in code]
    (tmp_path / "balanced_replay.py").write_text(code, "utf-8")
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(tmp_path)])
    method = "balanced-replay(hidden=[32], epochs=3, batch_size=32, lr=0.3)"
    try:
        [row] = compare([method], scenario="class", seeds=[0], progress=False).methods
    finally:
        sys.modules.pop(f"{methods.__name__}.balanced_replay", None)
    assert row.keeps_samples
    assert row.mean("acc") > 0.6  # Remembering only the last of the five experiences gives 0.2.


def test_the_picture_of_gating_can_be_drawn_again(tmp_path):
    runpy.run_path(str(ROOT / "docs/images/gating.py"))["main"](tmp_path / "gating.png")
    difference = imread(tmp_path / "gating.png") - imread(ROOT / "docs/images/gating.png")
    assert abs(difference).mean() < 0.05  # Matplotlib's versions set text a little differently.
