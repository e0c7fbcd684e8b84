# Every target sets up .venv first, if it has to.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= $(VENV)-lowest

.PHONY: demo test test-lowest lint docs

demo: $(VENV)/.installed
	$(BIN)/avalanche-gln compare

test: $(VENV)/.installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Each Numba keeps its own machine code, which would otherwise replace the other's.
test-lowest: $(LOWEST)/.installed
	OMP_NUM_THREADS=1 NUMBA_CACHE_DIR=$(LOWEST)/numba $(LOWEST)/bin/python -m pytest \
		$$(grep -v '^#' tests/lowest.txt)

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.installed
	$(BIN)/mkdocs build

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@

# Exactly the lower bound of each dependency in pyproject.toml, or the release that follows an alpha.
# The override leaves out the solvers of Avalanche's GEM, some of which demand a recent SciPy.
$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -nE '/^dependencies/,/^]/s/^ *"([^>]+)>=([0-9.]+).*/\1==\2/p' $< > $(LOWEST)/pins.txt
	echo qpsolvers > $(LOWEST)/overrides.txt
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --no-cache --python $(LOWEST) \
		--requirements $(LOWEST)/pins.txt --overrides $(LOWEST)/overrides.txt \
		pytest hypothesis "jsonargparse[signatures]"
	touch $@
