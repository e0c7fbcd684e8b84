"""Every script in benchmarks/ runs to its end when given --tiny."""

import logging
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import torch

from avalanche_gln.experiments._catalog.settings import resolve
from avalanche_gln.experiments._names import parse_call

FOLDER = Path(__file__).parents[2] / "benchmarks"
SCRIPTS = [str(path.relative_to(FOLDER)) for path in sorted(FOLDER.rglob("*.py"))]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        status = None
        try:
            runpy.run_path(str(FOLDER / script), run_name="__main__")
        except SystemExit as stop:
            status = stop.code
        assert not status
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    threads = torch.get_num_threads()
    yield run
    logging.disable(logging.NOTSET)
    torch.set_num_threads(threads)


@pytest.mark.usefixtures("data_root")
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_runs_at_a_tiny_size(script, run):
    assert any(character.isdigit() for character in run(script, "--tiny"))


@pytest.mark.parametrize(
    ("script", "arguments", "n_cells"),
    [("thesis", ["--seeds", "0"], 14 * 2), ("isyana", [], 4 + 6 * 5 + 10 * 4)],
)
def test_each_published_cell_is_a_method_that_the_command_takes(script, arguments, n_cells, run):
    commands = map(
        shlex.split, run(f"reproduce/{script}.py", "--commands", *arguments).splitlines()
    )
    methods = [method for words in commands for method in words[words.index("--methods") + 1 :]]
    assert len(methods) == n_cells
    for name, params in map(parse_call, methods):
        assert resolve(name, "", "task", params)[0].items() >= params.items()
