import errno
import os
import subprocess
import sys

import pytest

from avalanche_gln.experiments import Comparison
from avalanche_gln.experiments._catalog.registry import method_names
from avalanche_gln.experiments._cli import main
from avalanche_gln.experiments._running.store import Store

OWN = "tests.experiments.own:method"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("PYTHONWARNINGS", "")


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--help"], 0, "--scheduler"),
        (["--methods", "ewk"], 2, "Did you mean 'ewc'?"),
        (["--methods", "ewc(lrr=1)"], 2, "Did you mean 'lr'?"),
    ],
)
def test_help_and_slips_are_answered_without_loading_a_framework(arguments, status, said):
    command = [sys.executable, "-X", "importtime", "-m", "avalanche_gln", "compare", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status
    assert said in done.stdout + done.stderr
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"torch", "numpy", "avalanche", "matplotlib"}


def test_the_default_comparison_shows_progress_matrices_and_the_table(tmp_path, capsys):
    assert main(["compare", "--seeds", "0"]) == 0
    printed, result = capsys.readouterr(), Comparison.load("results")
    assert "Runs: 100%" in printed.err
    assert result.table() in printed.out
    assert " ".join(f"{100 * x:3.0f}" for x in result["si"].mean_matrix()[-1]) in printed.out
    for gated in ("gln", "protogln", "growpgln"):
        assert result[gated].mean("acc") > max(0.88, result["naive"].mean("acc"))
    assert {path.name for path in (tmp_path / "results").iterdir()} == {
        *("results.json", "results.csv", "results.md", "results.tex", "report.html"),
        *("runs", "tensorboard", ".lock"),
    }


@pytest.mark.usefixtures("no_report")
def test_a_module_in_the_working_folder_is_found(tmp_path, capsys):
    (tmp_path / "nearby.py").write_text("from tests.experiments.own import blobs, method\n")
    arguments = ["--benchmark", "nearby:blobs(n_experiences=3)", "--methods", "nearby:method"]
    assert main(["compare", *arguments, "--scenario", "task", "--quiet"]) == 0
    printed = capsys.readouterr()
    assert "task-incremental, 3 experiences" in printed.out
    assert ("Top1_Acc" in printed.out, printed.err) == (False, "")


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["--methods", f"{OWN}(mishap=error)", "--seeds", "1"], 1, "seed 1: RuntimeError"),
        (["--methods", f"{OWN}(mishap=interrupt)", "--seeds", "1"], 130, "finished runs are kept"),
        (["--method", "ewc"], 2, "Did you mean '--methods'?"),
        (["--label", "kind"], 2, "--label needs --data"),
        (["--data", "a.csv", "--benchmark", "digits"], 2, "not both"),
        (["--data", "a.csv"], 2, "There is no file or folder"),
        (["--search", "ewc(lr=[1])"], 2, "--search needs --tune"),
        (["--orders", "shufled"], 2, "Did you mean 'shuffled'?"),
    ],
)
def test_the_exit_status_says_what_happened(arguments, status, said, capsys):
    assert main(["compare", *arguments]) == status
    assert said in capsys.readouterr().err


def test_methods_are_listed_with_their_hyperparameters(capsys):
    assert main(["methods"]) == 0
    listing = capsys.readouterr().out
    assert all(f"{name}(" in listing for name in method_names())
    assert "ewc_lambda=[" in listing


def test_a_second_command_is_kept_out_of_the_folder(capsys, executed):
    with Store("results"):
        assert main(["compare", "--methods", "naive"]) == 2
    assert "Another comparison is writing to results" in capsys.readouterr().err
    assert executed == []
    with Store("results"):
        pass


def test_a_full_disk_still_prints_the_table_and_names_the_file(capsys, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert main(["compare", "--methods", "slda", "--seeds", "0", "--quiet"]) == 3
    printed = capsys.readouterr()
    assert "slda" in printed.out.partition("To best")[2]
    assert "Report:" not in printed.out
    assert f"cannot write {os.path.join('results', 'results.json')}: No space" in printed.err
