# ONNX Runtime and Ray have no builds for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test lint bench

install: .venv/installed

# pip rather than uv: it honours a local wheel folder, where a CPU build of torch may lie.
.venv/installed: pyproject.toml requirements.lock .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

demo: install
	$(BIN)/goalrec demo

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

# DATA is a folder of the logs that docs/performance.md describes. Without it, only speeds are measured.
bench: install
	$(BIN)/python benchmarks/peers/run.py $(if $(DATA),--publish --movielens $(DATA)/ml-1m.parquet \
		--logs $(DATA)/ga4.parquet $(DATA)/deskdrop.parquet $(DATA)/retailrocket.parquet)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
