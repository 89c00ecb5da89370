BIN := .venv/bin

# An environment from another Python version, or one whose interpreter is gone, is created again.
$(shell packaging/make-venv.sh --check .venv || rm -f .venv/.app)

.PHONY: run test lint

run: .venv/.app
	@$(BIN)/edge-arm

test: .venv/.dev
	$(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.app: pyproject.toml .python-version
	@packaging/make-venv.sh .venv --editable .
	@touch $@

.venv/.dev: .venv/.app
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
