# `make train ARGS="policy=simba seed=1"`, `make test`, `make lint`, `make docs`.
# Each first makes what it needs of .venv, from the versions in constraints.txt.
PYTHON ?= python3
PY := .venv/bin/python
INSTALL := $(PY) -m pip install --disable-pip-version-check --constraint constraints.txt
CXX_SOURCES := $(wildcard native/csrc/* sim/csrc/* dynamics/csrc/* dynamics/engine/csrc/* trainer/algorithms/fused/csrc/* tasks/tracing/csrc/*)

.PHONY: train test lint docs

# With `exec`, a SIGTERM that make passes on reaches the trainer, which saves.
train: .venv/.built
	exec $(PY) -m gaitscope.trainer train $(ARGS)

test: .venv/.ready
	$(PY) -m pytest $(ARGS)

lint: .venv/.lint
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m pyright
	.venv/bin/clang-format --dry-run --Werror $(CXX_SOURCES)
	$(PY) -m pytest -q tests/test_imports.py

docs: .venv/.built
	$(PY) docs/make_config_page.py

# OmegaConf's parser comes as source, and the setuptools of a new Python 3.11 environment is too old to build it.
.venv/.tools: constraints.txt
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or sys.exit('Python 3.11+ is needed: make PYTHON=python3.11')"
	test -x $(PY) || $(PYTHON) -m venv .venv
	$(INSTALL) 'setuptools>=70.1' scikit-build-core pybind11 mujoco-core $$(command -v cmake >/dev/null || echo cmake ninja)
	touch $@

# The install is editable: only the extension needs it again after a change, and build/ keeps that incremental.
.venv/.built: .venv/.tools pyproject.toml sim/CMakeLists.txt $(wildcard sim/csrc/*)
	$(INSTALL) --no-build-isolation --editable .
	touch $@

extra = $$($(PY) -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$(1)'])")

.venv/.ready: .venv/.built
	set -f; $(INSTALL) $(call extra,test)
	touch $@

.venv/.lint: .venv/.ready
	$(INSTALL) $(call extra,lint)
	touch $@

-include sim/sanitize.mk
