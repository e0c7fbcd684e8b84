"""What ``isyana_accuracy.py`` runs: the candidates of the search, and each table's rows.

A cell is a method of ``isyana_runs.py`` and its settings, of which ``lr`` is SGD's rate.
"""

from itertools import product

PAPERS = ("split", "permuted", "rotated", "omniglot")
ARGUMENTS = {
    "protective": ("lr", "a", "b"),
    "falling": ("lr", "a", "power"),
    "constant": ("lr", "a"),
    "ewc": ("lr", "strength"),
    "si": ("lr", "strength"),
}

#: Each method's ARGUMENTS. Split MNIST is cheap enough for grids; elsewhere each candidate was
#: chosen after seeing those before it.
CANDIDATES = {
    "split": {
        "protective": [
            *product([0.01], [30, 70, 150], [0.5, 2, 4]),
            *product([0.1], [3, 7, 15], [1, 2, 4]),
            (0.05, 40, 0.5),
        ],
        "falling": [
            *product([0.01], [30, 70, 150], [1, 1.5, 2]),
            *product([0.1], [3, 7, 15], [1, 1.5, 2]),
            (0.05, 40, 0.8),
        ],
        "constant": [*product([0.01, 0.1], [0.3, 1, 3, 10, 30]), (0.01, 70)],
        "ewc": [
            *product([0.03, 0.1, 0.3], [10, 30, 100, 300, 1000, 3000]),
            *product([0.03, 0.1], [10_000, 30_000]),
        ],
        "si": [*product([0.03, 0.1, 0.3], [0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000])],
    },
    "permuted": {
        "protective": [
            (0.1, 15, 1),
            (0.01, 250, 0.5),
            (0.03, 50, 1),
            (0.05, 40, 0.5),
            (0.01, 250, 0.25),
        ],
        "falling": [(0.1, 15, 1), (0.03, 50, 0.65), (0.05, 40, 0.8), (0.01, 200, 0.5)],
        "constant": [(0.01, 30), (0.01, 70), (0.01, 120)],
        "ewc": [(0.3, 30), (0.3, 200), (0.3, 800)],
        "si": [(0.3, 0.1), (0.3, 1)],
    },
    "one-head": {
        "protective": [(0.1, 15, 1), (0.03, 50, 1), (0.05, 40, 0.5)],
        "falling": [(0.1, 15, 1), (0.03, 50, 0.65), (0.05, 40, 0.8), (0.03, 50, 1.2)],
        "constant": [(0.01, 10), (0.01, 30), (0.01, 70)],
        "ewc": [(0.3, 30), (0.3, 200), (0.3, 800)],
        "si": [(0.3, 0.1), (0.3, 1)],
    },
    "omniglot": {
        "protective": [(0.1, 15, 1), (0.03, 50, 1), (0.05, 40, 0.5), (0.1, 15, 0.5), (0.2, 7, 1)],
        "falling": [
            (0.1, 15, 1),
            (0.03, 50, 0.65),
            (0.05, 40, 0.8),
            (0.2, 7, 0.8),
            (0.1, 10, 0.65),
        ],
        "constant": [(0.1, 1), (0.1, 3), (0.1, 6)],
        "ewc": [(0.3, 30), (0.1, 3), (0.1, 30), (0.3, 1)],
        "si": [(0.3, 0.1), (0.3, 1), (0.3, 5)],
    },
}

#: Candidates for a second round, which decides on two more seeds.
FINALISTS = {
    "split": {"si": [*product([0.1], [30, 100, 300]), *product([0.03], [100, 300, 1000])]},
    "permuted": {
        "protective": [
            *[(0.003, 600, 0.4), (0.01, 150, 0.25), (0.01, 250, 0.5), (0.05, 40, 0.5)],
            *[(0.1, 12, 0.25), (0.1, 20, 0.5), (0.1, 25, 1), (0.2, 8, 0.5)],
        ]
    },
}

#: The search's winners. Rotated MNIST takes those of Permuted MNIST.
BEST = {
    "split": {
        "protective": (0.1, 15, 4),
        "falling": (0.01, 150, 2),
        "constant": (0.01, 30),
        "ewc": (0.1, 3000),
        "si": (0.1, 100),
    },
    "permuted": {
        "protective": (0.05, 40, 0.5),
        "falling": (0.01, 200, 0.5),
        "constant": (0.01, 120),
        "ewc": (0.3, 200),
        "si": (0.3, 1),
    },
    "one-head": {
        "protective": (0.03, 50, 1),
        "falling": (0.1, 15, 1),
        "constant": (0.01, 70),
        "ewc": (0.3, 200),
        "si": (0.3, 0.1),
    },
    "omniglot": {
        "protective": (0.1, 15, 0.5),
        "falling": (0.05, 40, 0.8),
        "constant": (0.1, 6),
        "ewc": (0.3, 1),
        "si": (0.3, 0.1),
    },
}
BEST["rotated"] = BEST["permuted"]
#: One setting of the protective rule for all benchmarks.
EVERYWHERE = (0.05, 40, 0.5)


def cell(method, values):
    return method, dict(zip(ARGUMENTS[method], values, strict=True))


def tuned(method):
    return {benchmark: cell(method, best[method]) for benchmark, best in BEST.items()}


def as_in_the_paper(method, **settings):
    """The paper's baselines use SGD at 0.1, but at 0.01 on Split MNIST."""
    return {b: (method, {"lr": 0.01 if b == "split" else 0.1} | settings) for b in PAPERS}


_ISYANA = as_in_the_paper("published", lr=0.01, a=100)
_SI = as_in_the_paper("si", strength=1) | {"omniglot": ("si", {"lr": 0.1, "strength": 0.1})}

#: Each row of the paper's tables, and its published accuracy on PAPERS.
_PAPER = {
    "ISYANA": (_ISYANA, (89.5, 91.3, 90.7, 35.9)),
    "ISYANA without TT": (
        as_in_the_paper("published", lr=0.01, a=100, similarity=False),
        (89.1, 90.4, 90.1, 10.0),
    ),
    "EWC": (as_in_the_paper("ewc", strength=5000), (92.5, 71.4, 75.7, 10.0)),
    "Online EWC": (as_in_the_paper("ewc", strength=5000, online=True), (92.7, 72.6, 77.9, 10.0)),
    "SI": (_SI, (92.3, 87.0, 91.4, 30.2)),
    "LwF": (as_in_the_paper("lwf"), (83.5, 85.8, 90.1, 14.7)),
    "XdG": (as_in_the_paper("xdg", gated_fraction=0.8), (60.2, 82.7, 81.9, 13.8)),
    "A-GEM": (as_in_the_paper("agem", memory=2000), (92.4, 89.6, 94.0, 36.4)),
    "Generative replay": (as_in_the_paper("dgr"), (50.8, 31.1, 40.7, 10.0)),
    "With distillation": (as_in_the_paper("dgr", distill=True), (83.7, 84.1, 86.9, 14.7)),
}
PUBLISHED = {label: dict(zip(PAPERS, row[1], strict=True)) for label, row in _PAPER.items()}

TABLES = {
    "controls": {
        "Published rule": _ISYANA,
        "Protective rule": tuned("protective"),
        "Constant rate": tuned("constant"),
        "Falling rate": tuned("falling"),
    },
    "rivals": {
        "Protective rule, one setting": dict.fromkeys(BEST, cell("protective", EVERYWHERE)),
        "EWC": tuned("ewc"),
        "SI": tuned("si"),
    },
    "paper": {label: row[0] for label, row in _PAPER.items()},
}
