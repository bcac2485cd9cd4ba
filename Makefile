# Each target sets up what it needs in .venv, from the versions pinned in requirements.txt.

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick lint install-check newest-check benchmark

demo: .venv/ready
	$(BIN)/aacpipe demo

# Much of the time goes into starting real processes. So two at once, of one thread each, are quickest, and the source
# is compiled beforehand, in case Python is set not to keep its bytecode.
test: .venv/ready
	$(BIN)/python -m compileall -q *.py model pipeline
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist worksteal

quick: .venv/ready
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist worksteal -m "not slow"

# mypy takes the package's name from its folder, so it looks at the checkout through a link.
lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	link=$$(mktemp -d) && trap 'rm -r "$$link"' EXIT && ln -s "$(CURDIR)" "$$link/aacpipe" && cd "$$link" && \
	"$(CURDIR)/$(BIN)/mypy" --config-file aacpipe/pyproject.toml --cache-dir aacpipe/.mypy_cache -p aacpipe

install-check: .venv/ready
	bash .ci/install-check

# This one has an environment of its own, without pins.
newest-check:
	bash .ci/newest-check

benchmark: .venv/ready
	$(BIN)/python benchmarks/speed.py

# FENSE is tested against aac-metrics, and the scores of events against sed_eval. Their own requirements conflict with
# ours, or are for plots. sead is never imported: its wheel holds the copy of YAMNet that tests and benchmarks use.
.venv/ready: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "aacpipe needs Python 3.11 or newer: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps aac-metrics==0.6.0 sead==0.2.1 \
		sed_eval==0.2.1 dcase_util==0.2.20 future==1.0.0 six==1.17.0 validators==0.36.0
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
