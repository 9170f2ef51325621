# Each target does its own set-up, in $(VENV). See docs/development.md.

VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := $(VENV)/oldest
FRONTEND := workbench/frontend
RELEASED := ../shared/released
INSTALL := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# The versions that the pins are tested on come first.
PYTHON ?= python3.11 python3.12 python3.13 python3.14 python3
SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))
HAVE_NODE := command -v node >/dev/null && command -v npm >/dev/null

# Only from make's command line: the names are too common to take from the environment.
MODEL :=
ARGS :=
# The one for a GPU runs only when it is named.
BENCH = $(filter-out cuda,$(basename $(notdir $(shell grep -l '^if __name__ == "__main__"' benchmarks/*.py))))

.PHONY: help lab test lint test-frontend test-python test-notebooks test-released test-platforms test-oldest bench frontend

help:
	@echo "make lab [MODEL=file] [ARGS=...]  open JupyterLab on a notebook that steps through a model"
	@echo "make test                         run every check"
	@echo "make bench [BENCH=name]           run the benchmarks"
	@echo "make frontend                     rebuild the widgets' bundles (needs Node.js)"

lab: $(VENV)/.installed
	@"$(BIN)/python" -m opscope lab $(if $(MODEL),"$$MODEL") $(ARGS)

test: lint test-frontend test-python test-notebooks test-released

lint: $(VENV)/.installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

test-frontend:
	@if $(HAVE_NODE); then cd $(FRONTEND) && npm ci --no-audit --no-fund && npm run check; \
	elif [ -n "$$CI" ]; then echo "Node.js and npm are missing, and CI must check the front end." >&2; exit 1; \
	else echo "SKIPPED the front end's checks: they need Node.js and npm."; fi

test-python: $(VENV)/.installed-dev
	"$(BIN)/python" -m pytest -n 2 --dist loadfile $(ARGS)

# The kernel must be this environment's, even if the user has a "python3" kernelspec of their own.
test-notebooks: $(VENV)/.installed-dev
	JUPYTER_PATH="$(abspath $(VENV))/share/jupyter" OPSCOPE_STATE_DIR="$(abspath $(VENV))/state" \
		"$(BIN)/python" -m pytest --nbval notebooks

test-released: $(VENV)/.installed
	@if [ -d $(RELEASED) ]; then "$(BIN)/python" $(RELEASED)/check.py; \
	else echo "SKIPPED the check against the releases: $(RELEASED) is absent."; fi

test-platforms: $(BIN)/uv
	"$(BIN)/python" scripts/check_platforms.py "$(BIN)/uv"

# The tools come second and unbounded, so that they leave the old versions as they are.
test-oldest: $(BIN)/uv
	"$(BIN)/uv" venv --quiet --clear --python "$(BIN)/python" "$(OLDEST)"
	"$(BIN)/uv" pip install --quiet --python "$(OLDEST)" --resolution lowest-direct --only-binary :all: \
		--editable ".[onnxruntime,litert,mnn,dask,hub]"
	"$(BIN)/uv" pip install --quiet --python "$(OLDEST)" build hatchling playwright pytest pytest-xdist safetensors
	"$(OLDEST)/bin/python" -m pytest $(or $(ARGS),-n 2 --dist loadfile)

$(BIN)/uv: | $(BIN)/pip
	@$(INSTALL) uv

# OpenVINO goes in without its dependencies, since one of them sends usage data.
bench: $(VENV)/.installed-dev
	@$(INSTALL) --editable ".[bench]"
	@$(INSTALL) --no-deps openvino
	@failed=0; for name in $(BENCH); do \
		echo "== $$name"; "$(BIN)/python" -m "benchmarks.$$name" || failed=1; \
	done; exit $$failed

frontend:
	@$(HAVE_NODE) || { echo "Building the front end needs Node.js and npm on PATH." >&2; exit 1; }
	cd $(FRONTEND) && npm ci --no-audit --no-fund && npm run build

# pip comes last in a new environment, so a set-up that was interrupted is done again.
$(BIN)/pip:
	@for python in $(PYTHON); do \
		if "$$python" -c '$(SUPPORTED)' 2>/dev/null; then \
			echo "Creating $(VENV) with $$("$$python" --version)"; \
			exec "$$python" -m venv "$(VENV)"; \
		fi; \
	done; \
	echo "opscope needs Python 3.11 to 3.14, and found none among: $(PYTHON)." >&2; \
	echo "Install one, or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python3.11" >&2; \
	exit 1

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing opscope in $(VENV). The first time takes a minute or two."
	@$(INSTALL) --editable .
	@touch "$@"

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing opscope and its development tools in $(VENV). The first time takes a minute or two."
	@$(INSTALL) --editable ".[dev]"
	@touch "$@" "$(VENV)/.installed"
