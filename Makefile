PYTHON ?= python3
BIN := .venv/bin
UV := .tools/bin/uv

.PHONY: install demo test test-slow soak bench lint lock

install: .venv/installed

$(UV):
	$(PYTHON) -m venv .tools && .tools/bin/python -m pip install --quiet uv

# uv finds the Python that .python-version names, or fetches it.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --clear --seed .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml requirements.lock
	$(UV) pip install --python $(BIN)/python --compile-bytecode -r requirements.lock
	$(UV) pip install --python $(BIN)/python --no-deps -e .
	touch $@

demo: install
	$(BIN)/notion-search demo

test: install
	$(BIN)/pytest -m "not slow"

test-slow: install
	$(BIN)/pytest -m slow

soak: install
	$(BIN)/python -m notion_search_assets_tests.soak $(SOAK)

BENCHMARKS ?= snapshot rebuild scale width workspaces embedding pipelines edits live relevance latency

bench: .venv/peers
	for name in $(BENCHMARKS); do PYTHONPATH=.venv/peers $(BIN)/python -m benchmarks.$$name || exit; done

# The peers stay out of the product's environment.
.venv/peers: .venv/installed benchmarks/requirements.txt
	$(UV) pip install --python $(BIN)/python --target $@ -c requirements.lock -r benchmarks/requirements.txt
	@# NLTK reads no file that is a hard link, and this package holds its data.
	$(UV) pip install --python $(BIN)/python --target $@ --no-deps --reinstall --link-mode copy llama-index-core
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: install
	$(UV) pip compile pyproject.toml --extra dev --universal --upgrade \
		--no-header --no-annotate --quiet -o requirements.lock
