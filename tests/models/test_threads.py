import copy
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from avalanche_gln._common.turns import reads, writes
from tests.models.cases import EVERY_MODEL, blobs, build


@pytest.fixture(autouse=True)
def _switch_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_each_call_sees_the_model_between_two_changes(name):
    (x, y), query = blobs(640, n_classes=6), blobs(40, seed=1)[0]
    changes = [lambda m, i=i: m.learn(x[i : i + 32], y[i : i + 32]) for i in range(0, 640, 32)]
    changes.insert(9, lambda model: model.forget(5))
    if name == "growing":
        changes.insert(14, lambda model: model.prune())
    alone, shared, done = build(name, None), build(name, None), threading.Event()
    whole = [alone(query)]
    for change in changes:
        change(alone)
        whole.append(alone(query))

    def ask(how):
        answers = []
        while not done.is_set():
            answers.append(how(shared)(query))
        return answers

    def reloaded(model):
        twin = build(name, None)
        twin.load_state_dict(model.state_dict())
        return twin

    with ThreadPoolExecutor() as pool:
        readers = [
            pool.submit(ask, how) for how in (lambda m: m, lambda m: m, copy.deepcopy, reloaded)
        ]
        try:
            for change in changes:
                change(shared)
        finally:
            done.set()
        answers = [answer for reader in readers for answer in reader.result()]
    met = {next(i for i, one in enumerate(whole) if torch.equal(one, answer)) for answer in answers}
    assert len(met) > 3
    assert torch.equal(shared(query), whole[-1])


class Shared:
    @reads
    def look(self, then):
        return then()

    @writes
    def change(self, then):
        return then()


def test_readers_run_side_by_side():
    shared, meeting = Shared(), threading.Barrier(3, timeout=20)
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(shared.look, [meeting.wait] * 3)) == [0, 1, 2]


def test_threads_are_served_in_order_and_may_call_further_methods():
    shared, order, inside, go = Shared(), [], threading.Event(), threading.Event()

    def first():
        inside.set()
        go.wait(20)
        shared.look(lambda: order.append("nested"))

    with ThreadPoolExecutor(3) as pool:
        pool.submit(shared.look, first)
        inside.wait(20)
        for method, name in ((shared.change, "writer"), (shared.look, "reader")):
            pool.submit(method, lambda name=name: order.append(name))
            time.sleep(0.3)
        go.set()
    assert order == ["nested", "writer", "reader"]


def test_an_error_gives_the_turn_back():
    shared = Shared()
    with pytest.raises(RuntimeError, match="from inside"):
        shared.look(lambda: shared.change(int))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(shared.change, lambda: shared.look(int)).result(20) == 0
