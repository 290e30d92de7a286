# Any Python 3. It only installs uv, which finds or downloads the version in .python-version.
PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
UV_VERSION = 0.14.1
IMPORT_LINTER_VERSION = 2.18

UV_DIRECTORY = .uv/$(UV_VERSION)
UV = $(UV_DIRECTORY)/bin/uv
# The file name holds the version, so a .venv made for another Python lacks it and is rebuilt.
VENV = .venv/.python-$(PYTHON_VERSION)
INSTALL = $(UV) pip install --quiet --python .venv --requirements

.PHONY: run test test-release lint bench

run: .venv/.installed
	@exec .venv/bin/python manage.py serve

test: .venv/.installed-dev
	.venv/bin/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder -ra

# Needs the git history and downloads each release's requirements, so `test` leaves it out.
test-release: .venv/.installed-dev | $(UV)
	UV="$(CURDIR)/$(UV)" .venv/bin/python -m pytest -n 2 --dist loadfile tests/release

# import-linter runs in its own environment, because it requires an older Pygments than the product.
lint: .venv/.installed-dev | $(UV)
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	$(UV) tool run --quiet --python .venv --from import-linter==$(IMPORT_LINTER_VERSION) lint-imports
	.venv/bin/python manage.py makemigrations --check --dry-run

bench: .venv/.installed-dev
	.venv/bin/python -m benchmarks.recall "$(DATA)" $(OPTIONS)

# Runs outside the checkout, where pyenv would demand the version in .python-version. Debian's Python may lack pip or venv.
$(UV):
	@echo "Installing uv into .uv"
	@cd / && export PIP_ROOT_USER_ACTION=ignore && if $(PYTHON) -m pip --version >/dev/null 2>&1; then \
	  $(PYTHON) -m pip install --quiet --disable-pip-version-check --upgrade --target "$(CURDIR)/$(UV_DIRECTORY)" uv==$(UV_VERSION); \
	else \
	  $(PYTHON) -m venv "$(CURDIR)/$(UV_DIRECTORY)" && "$(CURDIR)/$(UV_DIRECTORY)/bin/python" -m pip install --quiet uv==$(UV_VERSION); \
	fi

# The symbolic link .venv/bin/python dangles when its interpreter has been removed.
$(VENV): $(if $(realpath .venv/bin/python),,rebuild) | $(UV)
	@echo "Creating .venv with Python $(PYTHON_VERSION)"
	@$(UV) venv --quiet --clear --seed --python $(PYTHON_VERSION) .venv
	@touch $@

.PHONY: rebuild

.venv/.installed: requirements.txt $(VENV) | $(UV)
	@echo "Installing Python packages into .venv"
	@$(INSTALL) requirements.txt
	@touch $@

.venv/.installed-dev: requirements-dev.txt .venv/.installed | $(UV)
	@$(INSTALL) requirements-dev.txt
	@touch $@
