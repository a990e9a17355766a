# `make demo` and `make test` need only Python 3.11 or later. What builds the stack also needs Python 3.13.
PYTHON ?= python3
PYTHON313 ?= $$(scripts/python313)

BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check
# `sam build` looks on PATH for a python3.13 with pip.
SAM := PATH="$(CURDIR)/.venv-sam/bin:$$PATH" SAM_CLI_TELEMETRY=0 sam
# For tools that have no business with an account: dummy credentials and a closed port.
OFFLINE := AWS_ACCESS_KEY_ID=testing AWS_SECRET_ACCESS_KEY=testing AWS_ENDPOINT_URL=http://127.0.0.1:9 \
	AWS_DEFAULT_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true

.DEFAULT_GOAL := help
.PHONY: help bench install demo test lint format generate build deploy stackset lock
.PHONY: test-stack test-package test-schedules test-simulation test-terraform

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-16s%s\n", $$1, $$2}' Makefile

install: .venv/.installed ## Install the CLI and the sandbox into .venv

demo: .venv/.installed ## Run the seven cases on an embedded account: no AWS account, no Docker
	@$(BIN)/undrift demo

# The order of a set can decide the order of calls, and a seeded story must be the same story each time.
test: .venv/.dev ## Run the tests, and hold the calls that they made to the template's IAM policies
	PYTHONHASHSEED=0 $(BIN)/pytest -n auto

lint: .venv/.dev .venv-sam/.installed ## Check style, types, layering, the generated files and the template
	$(BIN)/ruff check --output-format concise
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(OFFLINE) $(BIN)/python -m scripts.generate --check
	$(OFFLINE) $(SAM) validate --lint

format: .venv/.dev ## Format the code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

generate: .venv/.dev ## Write the template's event patterns and IAM lists, the baseline schema and the index, from the kinds
	$(OFFLINE) $(BIN)/python -m scripts.generate

build: .venv-sam/.installed ## Build the functions and the layer into .aws-sam/build
	$(OFFLINE) $(SAM) build

deploy: build ## Deploy to your AWS account; ARGS goes to `sam deploy`
	$(SAM) deploy $(ARGS)

stackset: build ## Write a transform-free template and its code to dist/stackset
	$(OFFLINE) .venv-sam/bin/python -m scripts.stackset .aws-sam/build dist/stackset
	$(OFFLINE) .venv-sam/bin/cfn-lint dist/stackset/template.json

test-stack: .venv/.dev .venv-ministack/.installed stackset ## Deploy the built stack on an emulator, and test it there
	$(BIN)/pytest tests/stack/deployed

test-package: .venv/.dev ## Install the wheel, and HEAD from a git URL, and run the demo from each
	$(BIN)/pytest tests/stack/package

test-schedules: .venv/.dev ## Check the promises under 10,000 schedules of faults; ARGS takes --count, --jobs, --seed
	$(BIN)/python -m tests.schedules $(ARGS)

test-simulation: .venv/.dev ## Judge every write in 2,000 stories of a whole cluster; ARGS takes --count, --jobs, --seed, --replay, --layout, --no-lives
	$(BIN)/python -m tests.simulation $(ARGS)

test-terraform: .venv/.dev ## Run real Terraform beside undrift; TERRAFORM_PREFIX holds plugins/ with the AWS provider
	$(if $(TERRAFORM_PREFIX),,$(error Set TERRAFORM_PREFIX to a folder whose plugins/ holds the AWS provider))
	TERRAFORM_PREFIX="$(TERRAFORM_PREFIX)" $(BIN)/pytest tests/terraform

bench: .venv/.dev .venv-bench/.installed build ## Measure beside Cloud Custodian and Terraform; needs TERRAFORM_PREFIX, and ARGS names parts
	TERRAFORM_PREFIX="$(TERRAFORM_PREFIX)" $(BIN)/python -m bench $(ARGS)

COMPILE := $(BIN)/uv pip compile --quiet --no-header --no-annotate --python $(BIN)/python
lock: .venv/.dev ## Pin the dependencies in pyproject.toml; ARGS=--upgrade moves the pins
	$(COMPILE) $(ARGS) --universal --python-version 3.11 pyproject.toml --extra sandbox -o requirements.txt
	$(COMPILE) $(ARGS) --universal --python-version 3.11 --group dev -c requirements.txt -o requirements-dev.txt
	$(COMPILE) $(ARGS) --python-platform linux --python-version 3.13 --group layer -c requirements.txt -o layers/core/requirements.txt
	$(COMPILE) $(ARGS) --universal --python-version 3.13 --group sam -o requirements-sam.txt
	$(COMPILE) $(ARGS) --universal --python-version 3.13 --group ministack -o requirements-ministack.txt
	$(COMPILE) $(ARGS) --universal --python-version 3.13 --group bench -o requirements-bench.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "undrift needs Python 3.11 or later: make PYTHON=/path/to/python3 ...")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/python $(PIP) -r requirements.txt -e .
	@touch $@

.venv/.dev: requirements-dev.txt .venv/.installed
	$(BIN)/python $(PIP) -r requirements-dev.txt
	@touch $@

.venv-%/.installed: requirements-%.txt
	python="$(PYTHON313)" && "$$python" -m venv $(@D)
	$(@D)/bin/python $(PIP) -r $<
	@touch $@
