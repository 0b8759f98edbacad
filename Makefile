PYTHON ?= python3
VENV ?= .venv
RUN = $(VENV)/bin/python
READY = $(VENV)/.installed
WEB = web/node_modules/.installed
COLAB ?= .venv-colab
CLIENTS ?= .venv-clients
# For what the recipes' programs start. macOS's make does not look here for a recipe's own program.
export PATH := $(abspath $(VENV))/bin:$(PATH)

NEW_ENOUGH = -c 'import sys; sys.exit(sys.version_info < (3, 11))'
define MAKE_VENV
	@test ! -f $(VENV)/pyvenv.cfg || $(RUN) $(NEW_ENOUGH) || rm -r $(VENV)
	@test -x $(RUN) || $(PYTHON) $(NEW_ENOUGH) || \
		{ echo "This needs Python 3.11 or later. Name one, as in: make PYTHON=python3.13 setup"; exit 1; }
	test -x $(RUN) || $(PYTHON) -m venv $(VENV)
endef

.PHONY: help setup demo test test-quick test-arm test-gpu test-site test-mutants test-lowest test-clients test-colab lint book pages read address minutes plans translations lab bench bench-gpu

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

setup: $(READY) ## Install everything into .venv

$(READY): requirements.txt pyproject.toml
	$(MAKE_VENV)
	$(RUN) -m pip install -r requirements.txt
	touch $@

$(WEB): web/package-lock.json
	@type npm >/dev/null 2>&1 || { echo "This needs Node.js 20.19 or later, with npm: see nodejs.org."; exit 1; }
	cd web && npm ci --ignore-scripts --engine-strict
	touch $@

# The engine alone. It needs PyTorch only for a GPU.
$(VENV)/.engine $(VENV)/.engine-cuda: pyproject.toml
	$(MAKE_VENV)
	$(RUN) -m pip install -e ".$(if $(filter %-cuda,$@),[gpu])"
	touch $@

demo: $(or $(wildcard $(READY)),$(VENV)/.engine$(if $(filter cuda,$(value DEVICE)),-cuda)) ## Ask about a long document: cold, warm, and from a new process. DEVICE=cpu or cuda
	@$(RUN) -m kestrel.course.demo $(if $(filter command line,$(origin DEVICE)),--device "$$DEVICE")

test: $(READY) ## Unit tests, then every notebook under nbval. DAY=24 runs one day; AGAIN=1 repeats each cell
	$(RUN) -m tools.run_tests $(if $(DAY),--day $$DAY) $(if $(AGAIN),--again) \
		$(if $(ONLY),--only $(ONLY)) $(if $(KEEP),--keep)

ENGINE = cpu_kernels disk engine_parts eviction graphs lifetime limits model prefix_cache sampler \
	scheduler speculation speculation_policy steering text tokenizer upkeep watchdog
CHECKS = earlier_answers exercises kit needs page_checker
test-quick: $(READY) ## Test the engine and the exercises' checks on every core, with no download
	@$(RUN) -m pytest -q -n auto -m "not slow and not download" \
		$(patsubst %,tests/test_%.py,$(ENGINE) $(CHECKS))

test-arm: $(READY) ## Test the kernels and the same bits on ARM Linux, under QEMU
	$(RUN) -m tools.arm

# These run where there is no network, too: without .venv they use $(PYTHON) as it is.
test-gpu: ## Test the Triton kernels and the engine on this machine's GPU
	$(PYTHON) -c "from kestrel.kernels.triton.needs import gpu_obstacle; raise SystemExit(gpu_obstacle())"
	$(PYTHON) -m pytest tests/gpu --junitxml benchmarks/results/gpu-tests.xml

bench-gpu: ## Test and time the kernels and the engine on this machine's GPU, and write its record
	$(PYTHON) -m benchmarks.gpu_run --full

test-site: $(READY) $(WEB) ## Use every page of the built book, and JupyterLab, in Chromium and Firefox. FILE=tests/site/test_lab.py runs one file
	$(RUN) -m pytest $(if $(filter command line,$(origin FILE)),"$$FILE",tests/site)

test-mutants: $(READY) ## Try every mutant of every answer on its check. DAYS="22 24" picks some
	PYTHONPATH=tests $(RUN) -m mutation --engine $(DAYS)

test-lowest: $(READY) ## Run on the lowest versions of the light dependencies that are admitted
	$(RUN) -m tools.lowest

test-clients: $(CLIENTS)/.installed ## Use the server from lm-eval, agent frameworks and vLLM's router
	$(CLIENTS)/bin/python -m pytest tests/clients

# It sees .venv's packages, so that PyTorch is not installed twice, and it changes none of them.
$(CLIENTS)/.installed: tests/clients/requirements.txt $(READY)
	test -x $(CLIENTS)/bin/python || $(RUN) -m venv $(CLIENTS)
	$(RUN) -c "import site; print(f'import site; site.addsitedir({site.getsitepackages()[0]!r})')" \
		> "$$(echo $(CLIENTS)/lib/*/site-packages)/kestrel_venv.pth"
	$(CLIENTS)/bin/python -m pip install -r $<
	touch $@

test-colab: $(COLAB)/.installed ## Run the committed chapters on Colab's versions. DAYS="1 24" picks some
	$(COLAB)/bin/python -m tools.colab $(DAYS)

$(COLAB)/.installed: tools/colab-requirements.txt
	test -x $(COLAB)/bin/python || $(PYTHON) -m venv $(COLAB)
	$(COLAB)/bin/python -m pip install -r $<
	touch $@

.PHONY: test-windows
test-windows: $(READY) ## Test the engine, kills and some chapters on Windows' Python, under Wine. DAYS="9 30" picks the chapters
	$(RUN) -m tools.windows $(DAYS) $(if $(ONLY),--only $(ONLY))

lint: $(READY) $(WEB) ## ruff on everything, mypy on the source, ESLint and tsc on the scripts
	$(RUN) -m ruff check .
	$(RUN) -m ruff check --preview --select unspecified-encoding kestrel notebooks tools
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	cd web && npm run --silent lint

book: $(READY) $(WEB) ## Run every chapter, and build the site in _build/html
	rm -rf _build/runs
	$(MAKE) pages

pages: $(READY) $(WEB) ## Build the site again, with the outputs of the last run
	$(VENV)/bin/jupyter-book build . --all --warningiserror --keep-going
	$(RUN) -m tools.book.edition zh
	for folder in _build/html/benchmarks _build/html/zh/benchmarks; do \
		mkdir -p $$folder && cp benchmarks/gpu_run.ipynb $$folder/ || exit; done

read: $(READY) ## Serve the built site to this machine, at http://127.0.0.1:8000
	@test -f _build/html/index.html || $(MAKE) book
	$(RUN) -m http.server --bind 127.0.0.1 --directory _build/html

address: $(READY) ## Point the Colab buttons and set-up cells at URL=https://github.com/OWNER/REPO
	$(RUN) -m tools.address $(if $(filter command line,$(origin URL)),--url "$$URL")

minutes: $(READY) ## Work out each chapter's time, and write it there. DAYS="22 24" lists their sections
	$(RUN) -m tools.minutes $$DAYS

translations: $(READY) ## List the English that has no current Chinese. UPDATE=1 adds it to the catalogues
	@$(RUN) -m tools.translations $(if $(UPDATE),--update)

plans: $(READY) ## Work out the teaching plans and the routes, and write their tables in book/
	$(RUN) -m tools.plans

lab: $(READY) ## Open the chapters in JupyterLab
	$(RUN) -m jupyterlab notebooks

bench: $(READY) ## Time the CPU engine beside its peers. LLAMA_CPP=DIR names a llama.cpp build
	$(RUN) -m benchmarks.cpu $(if $(LLAMA_CPP),--llama-cpp $(LLAMA_CPP)) $(FLAGS)
