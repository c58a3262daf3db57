PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALLED := $(VENV)/installed

.PHONY: help demo test lint format tools

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile

demo: $(INSTALLED) ## Run the main job on bundled digits
	$(BIN)/alignflow demo

test: $(INSTALLED) ## Run the tests; ARGS go to pytest
	$(BIN)/pytest $(ARGS)

# mypy and import-linter do not follow the mapping of flows/ and storage/ into the package,
# so they check a copy that is laid out as it is installed.
lint: $(INSTALLED) ## Check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	staged=$$(mktemp -d) && trap 'rm -rf "$$staged"' EXIT \
	&& cp -Rp alignflow pyproject.toml "$$staged" && cp -Rp flows storage "$$staged/alignflow" \
	&& cd "$$staged" && $(BIN)/mypy --cache-dir "$(CURDIR)/.mypy_cache" alignflow \
	&& $(BIN)/lint-imports --no-cache

format: $(INSTALLED) ## Rewrite the code in the project's style
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

tools: .tools/installed ## Install the S3 and Kubernetes servers that some tests need

$(INSTALLED): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.tools/installed:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools" --channel conda-forge \
		minio-server etcd kubernetes-server kubernetes-client bubblewrap
	touch $@
