# Every target makes the virtual environment that it needs.

PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
# An editable install rebuilds changed kernels at import, so the build tools stay installed.
INSTALL := $(BIN)/pip install --quiet --no-build-isolation -Cbuild-dir=build/editable --editable

.PHONY: demo test lint bench clean

demo: .venv/built
	$(BIN)/python docs/examples/demo.py

test: .venv/with-dev
	$(BIN)/pytest -q

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint pyx/*/*.pyx pyx/*/*.pxd
	$(BIN)/mypy

bench: .venv/with-bench
	$(BIN)/python bench/run.py $(ARGS)

clean:
	rm -rf .venv build

.venv/built: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=23.1" "meson-python>=0.18" "Cython>=3.1" ninja
	$(INSTALL) .
	touch $@

.venv/with-%: .venv/built
	$(INSTALL) ".[$*]"
	touch $@
