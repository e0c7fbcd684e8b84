import re
import runpy
import sys

import pandas as pd

from tests.adapters import REPOSITORY


def test_the_example_on_a_part_of_banking77(data_root, tmp_path, monkeypatch, capfd):
    script, table = REPOSITORY / "examples/serve_intents.py", data_root / "banking77/train.csv"
    arguments = [str(table), "--per-intent=10", f"--model={tmp_path / 'model.joblib'}"]
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    runpy.run_path(str(script), run_name="__main__")

    loaded, threads, accuracy, known, *reasons, unknown = capfd.readouterr().out.splitlines()
    assert loaded == "Loaded 35 intents."
    assert re.fullmatch(r"Threads gave \[[1-9]\d*(, [1-9]\d*){2}\] answers meanwhile\.", threads)
    assert float(re.fullmatch(r"Accuracy on 77 intents: (.*)%", accuracy)[1]) > 70
    intent = re.search(r"-> (card_arrival|card_delivery_estimate) ", known)[1]
    own = pd.read_csv(table).groupby("category").get_group(intent).text.str.strip().tolist()
    assert len(reasons) == 3
    assert reasons[0].split(maxsplit=1)[1] in own
    assert unknown.endswith("egg? -> I don't know.")
