import gc
import runpy
import struct
import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torchvision.datasets import MNIST

from tests.adapters import DATA, REPOSITORY, needs_mnist


@needs_mnist
def test_the_example_on_the_start_of_mnist(tmp_path, monkeypatch, capsys):
    raw = tmp_path / "MNIST" / "raw"
    raw.mkdir(parents=True)
    for part, size in (("train", 3000), ("t10k", 500)):
        data = MNIST(DATA, train=part == "train")
        images, labels = data.data[:size].numpy(), data.targets[:size].byte().numpy()
        header = struct.pack(">4i", 2051, size, 28, 28)
        (raw / f"{part}-images-idx3-ubyte").write_bytes(header + images.tobytes())
        header = struct.pack(">2i", 2049, size)
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(header + labels.tobytes())

    script = str(REPOSITORY / "examples" / "split_mnist.py")
    monkeypatch.setattr(sys, "argv", [script, f"--root={tmp_path}", f"--logdir={tmp_path}"])
    runpy.run_path(script, run_name="__main__")
    gc.collect()  # Avalanche's logger closes its file on being collected.

    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    printed = {name: float(accuracy.rstrip("%")) for name, accuracy, _ in rows}
    assert list(printed) == ["GrowPGLN", "EWC", "SI", "LwF"]
    assert printed["GrowPGLN"] > 85
    assert printed["GrowPGLN"] > max(printed[name] for name in ("EWC", "SI", "LwF"))
    for name, accuracy in printed.items():
        events = EventAccumulator(str(tmp_path / name)).Reload()
        curve = events.Scalars("Top1_Acc_Stream/eval_phase/test_stream/Task000")
        assert len(curve) == 5
        assert round(100 * curve[-1].value, 1) == accuracy
