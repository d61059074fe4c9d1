PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
KUBERNETES_VALIDATE := 1.37.0

.PHONY: install demo test test-full conformance kill-sweep lint reference bench lock schemas

install: $(READY)

# The lock file lists every package, so pip resolves nothing. An older pip would ignore the pin of a package
# that another one asks for with extras, and fail as soon as that package has a new release.
$(READY): requirements.lock pyproject.toml
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --require-hashes -r requirements.lock
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation -e .
	$(BIN)/python -m compileall -q sovereign
	touch $@

demo: $(READY)
	$(BIN)/sovereign demo

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile -m 'not full'

test-full: test
	$(BIN)/pytest -n 2 --dist loadfile -m full

# The journeys on the real provider plugins: make conformance PLUGINS=~/.pulumi/plugins
conformance: $(READY)
	@test -n "$(PLUGINS)" || { echo "Name the plugins' folder: make conformance PLUGINS=~/.pulumi/plugins"; exit 2; }
	CONFORMANCE_PLUGINS="$(PLUGINS)" $(BIN)/pytest -n 2 --dist loadfile tests/journeys

# Kills `pulumi up` after each change at Hetzner. With PLUGINS, it runs on the real provider plugins.
kill-sweep: $(READY)
	CONFORMANCE_PLUGINS="$(PLUGINS)" $(BIN)/python -m tests.journeys.sweep $(EDITS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks

# Writes the manual's tables of settings, and the JSON Schema of stack files.
reference: $(READY)
	$(BIN)/python scripts/reference.py

# Renews the schemas of Kubernetes that `sovereign check` ships.
schemas: $(READY)
	$(BIN)/python -m pip download --quiet --no-deps --only-binary :all: --dest dist kubernetes-validate==$(KUBERNETES_VALIDATE)
	$(BIN)/python scripts/kubernetes_schemas.py dist/kubernetes_validate-$(KUBERNETES_VALIDATE)-py3-none-any.whl

# Needs uv.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --generate-hashes \
		--no-header --no-annotate --quiet -o requirements.lock
