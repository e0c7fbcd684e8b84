import copy
import io
import math
import pickle

import pytest
import torch
from torch import nn

from avalanche_gln.isyana import RateController
from avalanche_gln.isyana._autoencoder import Autoencoder
from tests.isyana import reference
from tests.isyana.helpers import assert_identical, batches, is_clean, look, mlp, step, tensors_in

every_variant = pytest.mark.parametrize(
    ("rule", "similarity"), [(r, s) for r in ("published", "protective") for s in (True, False)]
)


@every_variant
def test_factors_follow_the_rules_as_written(rule, similarity):
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    controller = RateController(rule, a=2.0, b=0.7, c=-0.3, similarity=similarity, seed=5)
    autoencoder = Autoencoder.create(6, seed=5)
    relevances, gaussians = [], []
    for experience in range(3):
        controller.end_experience()
        hidden, logits, codes, labels = [], [], [], []
        for x, y in batches(experience):
            hidden.append(model[:2](x))
            logits.append(model(x))
            codes.append(autoencoder.learn(x))
            labels.append(y)
            step(controller, model, optimizer, x, y)
        relevances.append(reference.relevance(hidden, logits))
        gaussians.append(reference.class_gaussians(codes, labels))

    expected = []
    for j in range(9):
        total = float(relevances[2][j].sum()) if rule == "published" else 0
        for st, classes in zip(relevances[:2], gaussians, strict=False):
            for o, old in enumerate(classes):
                tt = reference.similarity(gaussians[2], old) if similarity else 0
                total += (
                    tt * st[j, o] if rule == "published" else (1 - tt) * st[j, o] / st.mean() / 3
                )
        published = 2 * math.exp(-0.7 * math.exp(-total) - 0.3)
        expected.append(published if rule == "published" else 2 / (1 + 0.7 * float(total)))
    assert max(expected) - min(expected) > 0.05
    assert controller.factors["0"].tolist() == pytest.approx(expected, rel=1e-3)
    assert controller.n_experiences == 2
    last = controller.factors
    controller.end_experience()
    known_in_advance = rule == "protective" and not similarity
    assert torch.equal(controller.factors["0"], last["0"]) != known_in_advance
    assert (controller.state_dict()["autoencoder"] is not None) == similarity
    assert (controller.task_similarity is not None) == similarity


@every_variant
@pytest.mark.parametrize("case", ["dead", "batch of one", "missing class", "-1000", "-inf"])
def test_awkward_batches_give_finite_factors(rule, similarity, case):
    model, controller = mlp(), RateController(rule, similarity=similarity)
    if case == "dead":
        nn.init.constant_(model[0].bias, -1e4)
    for experience in range(3):
        for i, (x, y) in enumerate(batches(experience, size=1 if case == "batch of one" else 12)):
            if case == "missing class":
                x, y = x[y != i], y[y != i]
            controller.watch(model)
            logits = model(x)
            if case[0] == "-":
                logits[:, 1] = logits[::2, 2] = float(case)
            controller.observe(x, y, logits)
            assert all(((f > 0) & (f <= 1)).all() for f in controller.factors.values())
        controller.end_experience()
    assert all(tensor.isfinite().all() for tensor in tensors_in(controller.state_dict()))


def test_masked_logits_stay_out_of_the_statistics():
    model, (x, y) = mlp(), next(batches(0, size=300))
    plain, masked = RateController(), RateController()
    look(plain, model, x, y)
    masked.watch(model)
    logits = model(x)
    logits[:3, 0] = -1000
    masked.observe(x, y, torch.cat([logits, torch.full((300, 2), -1000)], dim=1))
    torch.testing.assert_close(masked.factors, plain.factors, atol=0.01, rtol=0)


def test_replayed_rows_are_left_out():
    model, (x, y) = mlp(), next(batches(0))
    whole, part = RateController(), RateController()
    look(whole, model, x, y, current=y > 0)
    look(part, model, x[y > 0], y[y > 0])
    assert whole.relevance["0"].shape == (9, 2)
    torch.testing.assert_close(whole.factors, part.factors)


def test_logits_and_labels_may_come_in_other_forms():
    model, results = mlp(), []
    forms = [torch.clone, torch.Tensor.int, torch.Tensor.float, nn.functional.one_hot]
    for i, form in enumerate(forms):
        controller = RateController()
        for x, y in batches(0):
            controller.watch(model)
            logits = model[2:](model[:2](x))  # The model itself is never called.
            controller.observe(x, form(y), None if i else logits)
            assert is_clean(model)
        results.append(controller.factors)
    for result in results[1:]:
        assert_identical(result, results[0])


def test_one_logit_stands_for_two_classes():
    model, controller = nn.Sequential(*mlp()[:2], nn.Linear(9, 1)), RateController()
    x, y = next(batches(0))
    look(controller, model, x, (y[:, None] > 0).float())
    expected = reference.relevance([model[:2](x)], [model(x)]).expand(-1, 2)
    torch.testing.assert_close(controller.relevance["0"], expected, atol=1e-4, rtol=1e-3)


def test_autocast_leaves_the_statistics_in_float32():
    model, (x, y) = mlp(), next(batches(0, size=60))
    plain, mixed = (RateController("protective", similarity=True) for _ in range(2))
    look(plain, model, x, y)
    plain.end_experience()
    look(plain, model, x + 5, y)
    with torch.autocast("cpu"):
        look(mixed, model, x, y)
        mixed.end_experience()
        look(mixed, model, x + 5, y)
        assert mixed.factors["0"].dtype == torch.float32
    assert all(tensor.dtype != torch.bfloat16 for tensor in tensors_in(mixed.state_dict()))
    torch.testing.assert_close(mixed.factors, plain.factors, atol=0.02, rtol=0)


def test_state_holds_no_samples_and_the_global_generator_is_untouched():
    model, sizes = mlp(), []
    before = torch.get_rng_state()
    for count, size in ((1, 6), (20, 50)):
        controller = RateController()
        for x, y in batches(0, count, size):
            look(controller, model, x, y)
        sizes.append([tensor.shape for tensor in tensors_in(controller.state_dict())])
    assert sizes[0] == sizes[1]
    assert torch.equal(torch.get_rng_state(), before)


@every_variant
@pytest.mark.parametrize("route", ["state_dict", "pickle"])
def test_resuming_at_any_step_is_bit_identical(rule, similarity, route):
    def restored(controller):
        if route == "pickle":
            return pickle.loads(pickle.dumps(controller))
        file = io.BytesIO()
        torch.save(controller.state_dict(), file)
        fresh = RateController(rule, similarity=similarity, seed=99)
        fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
        assert_identical(fresh.factors, controller.factors)
        return fresh

    results = []
    for resume in (lambda controller: controller, restored):
        model, controller = mlp(), RateController(rule, similarity=similarity)
        optimizer = torch.optim.Adam(model.parameters(), 0.01)
        for experience in range(3):
            for x, y in batches(experience, count=3):
                controller = resume(controller)
                step(controller, model, optimizer, x, y)
            controller.end_experience()
        results.append({"model": dict(model.state_dict()), **controller.state_dict()})
    assert_identical(*results)


def test_state_dict_is_a_copy_and_a_foreign_one_is_refused():
    model, controller = mlp(), RateController()
    look(controller, model, *next(batches(0)))
    state = controller.state_dict()
    kept = copy.deepcopy(state)
    look(controller, model, *next(batches(1)))
    assert_identical(state, kept)
    with pytest.raises(ValueError, match="rule='published'"):
        RateController("protective").load_state_dict(state)
    with pytest.raises(ValueError, match="not a RateController's state"):
        controller.load_state_dict(model.state_dict())


@pytest.mark.parametrize(
    "arguments",
    [
        *({"rule": "protect"}, {"a": 0}, {"a": math.nan}, {"a": "1"}, {"b": -1}, {"c": math.inf}),
        *({"similarity": "off"}, {"seed": -1}, {"seed": 0.5}),
    ],
)
def test_senseless_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))} must"):
        RateController(**arguments)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, y, out: (x, y + 1, out), "Labels run from 1 to 3"),
        (lambda x, y, out: (x, y - 1, out), "Labels run from -1"),
        (lambda x, y, out: (x, y / 2, out), "not whole numbers"),
        (lambda x, y, out: (x, y[1:], out), "12 rows of logits"),
        (lambda x, y, out: (x, y, {"logits": out}), "but got dict"),
        (lambda x, y, out: (x[:, 1:], y, out), "built for 6 input values"),
        (lambda x, y, out: ({"x": x}, y, out), "one tensor"),
    ],
)
def test_a_bad_batch_changes_nothing(spoil, message):
    model, controller, (x, y) = mlp(), RateController(), next(batches(0))
    look(controller, model, x, y)
    before = controller.state_dict()
    controller.watch(model)
    with pytest.raises(ValueError, match=message):
        controller.observe(*spoil(x, y, model(x)))
    assert_identical(controller.state_dict(), before)
    with pytest.raises(RuntimeError, match="Call watch"):
        controller.observe(x, y)


def test_the_config_has_the_rules_defaults_and_builds_the_same_controller():
    config = RateController("protective", a=2).config
    assert config.items() >= {"a": 2, "b": 0.5, "c": -0.1, "similarity": False}.items()
    assert RateController(**config).config == config
