PYTHON ?= python3
VIDEO ?= examples/sample.mp4
CLIPS ?= examples
SECTIONS ?= cold warm generation sizes $(if $(wildcard $(CLIPS)/metadata.*),training captions scores)
BIN := .venv/bin
CHECK_VERSION := -c 'import sys; sys.exit(0 if sys.version_info >= (3, 15) else "Python 3.15 or later is needed: add PYTHON=python3.15")'

.PHONY: caption install test quality style benchmark

caption: install
	@$(BIN)/video-captioning caption "$(VIDEO)"

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) $(CHECK_VERSION)
	@$(BIN)/python $(CHECK_VERSION) 2>/dev/null || rm -rf .venv  # venv would keep an older interpreter
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@

test: install
	$(BIN)/pytest

quality: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

style: install
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

benchmark: install
	$(BIN)/python benchmarks/speed.py "$(CLIPS)" --sections $(SECTIONS)
