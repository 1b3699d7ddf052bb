# Every target makes the virtual environment that it needs.

PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin
# An editable install rebuilds changed kernels at import, so the build tools stay installed.
INSTALL := $(BIN)/pip install --quiet --no-build-isolation -Cbuild-dir=build/editable $(SETUP) --editable
# Every test that holds a kernel to its twin, and those that give the kernels unusual work.
KERNEL_TESTS = $(sort $(shell grep -rlE "^(from|import) reference" tests --include="test_*.py") \
    $(wildcard $(addsuffix /test_*.py, tests/graph tests/mixture tests/linear_model tests/ensemble)) \
    $(filter-out %/test_concurrency.py, $(wildcard tests/stats/test_*.py)) \
    $(addprefix tests/mcmc/test_, compiled_densities.py ensemble_moves.py metropolis.py nuts.py smc.py) \
    tests/core/test_elementary.py tests/hardening/test_inputs.py tests/execution/test_checkpoints.py)

.PHONY: demo test lint docs sanitize soak bench sweep report dist clean

demo: .venv/with-plot
	$(BIN)/python docs/examples/tour.py build/figures

test: .venv/with-dev
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $$(find pyx -name "*.pyx" -o -name "*.px[di]") src/bootmix/_core/kernels/*.pxd
	$(BIN)/mypy

# The manual, as a site. It is built afresh, because Sphinx warns only of the pages that it reads.
docs: .venv/with-docs
	rm -rf build/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --jobs auto docs build/docs

# The kernels' tests, on a second build with bounds checks, AddressSanitizer and UBSan. Needs GCC.
sanitize: .venv/with-dev
	$(BIN)/pip install --quiet --no-build-isolation --no-deps --upgrade --target build/sanitized \
	    -Cbuild-dir=build/sanitize -Csetup-args=-Dboundscheck=true -Csetup-args=-Doptimization=1 \
	    -Csetup-args=-Db_sanitize=address,undefined -Csetup-args=-Db_lundef=false .
	$(PYTHON) -m venv --without-pip build/sanitizer
	echo $(CURDIR)/build/sanitized $(CURDIR)/.venv/lib/python*/site-packages | tr ' ' '\n' \
	    > $$(echo build/sanitizer/lib/python*/site-packages)/paths.pth
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	    ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 PYTHONMALLOC=malloc \
	    build/sanitizer/bin/python -m pytest -q -n 2 --dist worksteal --capture=sys $(KERNEL_TESTS)

soak: .venv/with-dev
	$(BIN)/pytest -q -n 2 --dist worksteal -m slow tests

dist: .venv/built
	$(BIN)/pip install --quiet build auditwheel patchelf
	rm -rf dist && $(BIN)/python -m build
	$(BIN)/auditwheel repair --wheel-dir dist dist/*-linux_*.whl && rm dist/*-linux_*.whl

bench: .venv/with-bench
	$(BIN)/python bench/run.py $(ARGS)

sweep: .venv/with-bench
	$(BIN)/python bench/sweep.py $(ARGS)

report: .venv/with-bench
	$(BIN)/python bench/report.py

clean:
	rm -rf .venv build dist docs/api/generated

.venv/built: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=23.1" "meson-python>=0.18" "Cython>=3.1" "numpy>=2.1" ninja
	$(INSTALL) .
	touch $@

.venv/with-%: .venv/built
	$(INSTALL) ".[$*]"
	touch $@
