"""The thesis's networks as plainly as they can be written: float64, one sample at a time.

Only the random fixed gates are taken from the model under test, through its ``state_dict``.
"""

import itertools
import math

import numpy as np

LOGIT_99 = math.log(99)
MASK = 2**64 - 1


def splitmix(state, counter):
    z = (state + (counter + 1) * 0x9E3779B97F4A7C15) & MASK
    z = ((z ^ z >> 30) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ z >> 27) * 0x94D049BB133111EB) & MASK
    return z ^ z >> 31


def nearest(prototypes, z):
    distances = [np.sqrt(np.sum((p - z) ** 2)) for p in prototypes]
    return int(np.argmin(distances)), min(distances)


class Scaler:
    def __init__(self, mode, samples=None):
        self.mode, self.seen = mode, []
        self.mean, self.std = 0.0, 0.0
        if mode in ("offline", "global"):
            axis = 0 if mode == "offline" else None
            self.mean, self.std = samples.mean(axis), samples.std(axis)

    def observe(self, value):
        if self.mode == "online":
            self.seen.append(value)
            self.mean, self.std = np.mean(self.seen, axis=0), np.std(self.seen, axis=0)

    def __call__(self, value):
        return (value - self.mean) / (self.std + 1)


class Reference:
    """``config`` and ``state`` are those of a trained model; nothing learned is read from them."""

    def __init__(self, config, state, statistics_from=(None, None), route=None):
        self.config, self.gating, self.route = config, config["gating"], route
        self.state = {name: value.numpy() for name, value in state.items()}
        self.growing = self.gating["kind"] == "growing"
        self.scale_x, self.scale_z = (Scaler(config["standardize"], s) for s in statistics_from)
        self.classes = list(range(config["n_classes"] or 0))
        self.weights, self.visits, self.prototypes = {}, {}, {}
        self.contexts = []

    def threshold(self):
        if self.gating["threshold"] != "auto":
            return self.gating["threshold"]
        pairs = list(itertools.combinations(self.contexts[:512], 2))
        return sum(np.sqrt(np.sum((a - b) ** 2)) for a, b in pairs) / max(len(pairs), 1)

    def dropped(self, label, neuron):
        if not self.growing or neuron == sum(self.config["layers"]) - 1:
            return False
        key = splitmix(splitmix(self.config["seed"], label), neuron)
        return (splitmix(key, len(self.contexts) - 1) >> 11) / 2**53 < self.gating["dropout"]

    def region(self, label, neuron, z, threshold):
        def gate(name):
            return self.state[f"class.{label}.{name}"]

        if self.gating["kind"] == "custom":
            return self.route(gate("gates")[neuron], z)
        if self.gating["kind"] == "halfspace":
            return tuple(gate("normals")[neuron] @ z > gate("offsets")[neuron])
        if self.gating["kind"] == "prototype":
            ids = gate("members")[neuron]
            if self.gating["prototypes"] is None:
                rows = np.searchsorted(self.state["prototype_ids"], ids)
                return nearest(self.state["prototypes"][rows], z)[0]
            return nearest(self.scale_z(self.gating["prototypes"].double().numpy()[ids]), z)[0]

        own = self.prototypes.setdefault((label, neuron), {})
        index, distance = nearest(own.values(), z) if own else (None, math.inf)
        if threshold is not None and distance >= threshold and distance > 0:
            own[len(self.contexts)] = z
            return len(self.contexts)
        return list(own)[index] if own else None

    def run(self, label, u, z, target=None, threshold=None):
        neurons = itertools.count()
        for size in self.config["layers"]:
            u = np.append(u if self.growing else np.clip(u, -LOGIT_99, LOGIT_99), 1)
            outputs = np.zeros(size)
            for unit, neuron in zip(range(size), neurons, strict=False):
                if target is not None and self.dropped(label, neuron):
                    continue
                key = label, neuron, self.region(label, neuron, z, threshold)
                outputs[unit] = self.weights.get(key, np.zeros(len(u))) @ u
                if target is not None:
                    self.update(key, u, outputs[unit], target)
            u = outputs * (1 - self.gating["dropout"] if self.growing and target is None else 1)
        return outputs[0]

    def update(self, key, u, logit, target):
        self.visits[key] = self.visits.get(key, 0) + 1
        recovers = self.config["saturation"] == "recover" and (logit > 0) != target
        if not self.growing and abs(logit) > LOGIT_99 and not recovers:
            return
        probability = (1 + math.tanh(logit / 2)) / 2
        weights = self.weights.get(key, 0) + self.config["lr"] * (target - probability) * u
        self.weights[key] = weights if self.growing else np.clip(weights, -200, 200)

    def learn(self, x, y, z):
        """The logits, by label, of the classes known before this sample."""
        self.scale_x.observe(x)
        self.scale_z.observe(z)
        x, z = self.scale_x(x), self.scale_z(z)
        self.contexts.append(z)
        threshold = self.threshold() if self.growing else None
        known = list(self.classes)
        if y not in known:
            self.classes.append(y)
        logits = {c: self.run(c, x, z, c == y, threshold) for c in self.classes}
        return {c: logits[c] for c in known}

    def predict(self, x, z):
        return {c: self.run(c, self.scale_x(x), self.scale_z(z)) for c in self.classes}

    def prune(self, max_count):
        for (label, neuron), own in self.prototypes.items():
            visits = {region: self.visits[label, neuron, region] for region in own}
            for region, count in visits.items():
                if count <= max_count and region != max(visits, key=visits.get):
                    del own[region], self.visits[label, neuron, region]
