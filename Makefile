PYTHON ?= python3
VIDEO ?= examples/sample.mp4
CLIPS ?= examples
SECTIONS ?= cold warm generation sizes $(if $(wildcard $(CLIPS)/metadata.*),training captions scores)
BIN := .venv/bin

.PHONY: caption install test quality style benchmark

caption: install
	@$(BIN)/video-captioning caption "$(VIDEO)"

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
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
