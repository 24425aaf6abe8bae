PYTHON ?= python3
BIN := .venv/bin
SYSTEM_PACKAGES := chromium cmake g++ gcc gcc-arm-none-eabi gcc-riscv64-unknown-elf git \
	libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib mmdebstrap mosquitto ninja-build openssh-client \
	openssh-server picolibc-riscv64-unknown-elf prometheus qemu-system-arm qemu-user-static systemd

# Only variables from the command line count, since shells export names such as HOST for themselves.
option = $(if $(filter command line,$(origin $1)),--$2='$(subst ','\'',$(value $1))')
FLASH_OPTIONS = $(call option,HOST,host) $(call option,ROLE,role) $(call option,BOARD,board) \
	$(call option,ARGS,args) $(call option,GATEWAY,gateway) $(call option,FLEET,fleet) \
	$(call option,ENROLMENT,enrolment) $(call option,NAME,name) $(call option,WAIT,wait) \
	$(call option,SSH,ssh) $(call option,TORCH_INDEX,torch-index) $(call option,MODEL,model) \
	$(call option,HEAD,head) $(call option,PORT,port) $(call option,ARDUINO,arduino) $(call option,SETTLE,settle) \
	$(call option,SENSITIVITY,sensitivity) $(call option,WIFI,wifi) $(call option,DRIVE,drive) $(call option,OUT,out) \
	$(call option,PLAY,play)

.PHONY: help install federation emulated-pi demo flash test lint system-packages

help:
	@echo "make install     create .venv with all of Cila"
	@echo "make federation  add Flower, so that gateways can learn together"
	@echo "make demo        watch a fleet learn from real recordings, with no hardware"
	@echo "make flash       set up a Linux board or a microcontroller"
	@echo "make test        lint, check types and imports, and run the tests"

install: .venv/installed

# On Linux, PyPI's torch brings gigabytes of CUDA, so a machine with no NVIDIA card gets the CPU build first:
# from wherever pip is configured to look, or else from TORCH_INDEX. TORCH=pypi takes PyPI's all the same.
TORCH = $(shell [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1 && echo cpu || echo pypi)
TORCH_INDEX = https://download.pytorch.org/whl/cpu
CPU_TORCH = $(BIN)/python -m pip install --quiet --no-deps $(shell grep -om1 'torch==[0-9.]*' pyproject.toml)+cpu

.venv/prepared: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.maxsize < 2**32 and "Cila needs a 64-bit system and Python, since \
	torch and onnxruntime are built for no other. On a Raspberry Pi, install the 64-bit OS.")'
	@echo "Installing Cila with torch and its test tools; the first time takes some minutes."
	$(PYTHON) -m venv .venv
	@[ $(TORCH) = pypi ] || $(CPU_TORCH) 2>/dev/null || $(CPU_TORCH) --index-url '$(TORCH_INDEX)' || { \
		echo "The CPU build of torch could not be fetched. Name a mirror of it with TORCH_INDEX=URL," \
			"or take PyPI's build, with several GB of CUDA, with TORCH=pypi." >&2; exit 1; }
	@touch $@

.venv/installed: .venv/prepared bench/pyproject.toml
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip install --quiet --editable ./bench
	@touch $@

federation: install .venv-flower/installed

# Flower's pins clash with amqtt's, so it has an environment of its own, where `cila` finds it.
.venv-flower/installed: edge/cila_edge/federation/flower/requirements.txt
	$(PYTHON) -m venv .venv-flower
	.venv-flower/bin/pip install --quiet --requirement $<
	@touch $@

emulated-pi: .venv-pi/installed

# The tests' Raspberry Pi: Debian 12's Python for arm64, and the aarch64 wheels of a plain `pip install .`.
# The packages come from apt's own Debian mirror and proxy, if it has them.
DEBIAN_MIRROR = $(shell apt-get indextargets --format '$$(REPO_URI)' 'Label: Debian' | head -n 1)
PI_PLATFORMS = $(foreach glibc,2014 $(addprefix _2_,$(shell seq 17 36)),--platform manylinux$(glibc)_aarch64)

.venv-pi/installed: pyproject.toml | system-packages install
	rm -rf .venv-pi
	mmdebstrap --quiet --mode=chrootless --skip=check/chrootless --variant=extract --arch=arm64 \
		--aptopt='Acquire::Retries "3"; $(shell apt-config dump Acquire::http::Proxy Acquire::https::Proxy)' \
		--include=python3,libstdc++6 bookworm .venv-pi $(DEBIAN_MIRROR)
	@$(BIN)/pip install --quiet --no-compile --target .venv-pi/usr/lib/python3/dist-packages \
		--python-version 3.11 $(PI_PLATFORMS) --only-binary :all: .
	@rm -r .venv-pi/usr/lib/python3/dist-packages/cila*  # The tests run the working tree's.
	@touch $@

demo: install
	$(BIN)/cila demo

flash: install
	@$(BIN)/cila flash $(FLASH_OPTIONS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: system-packages federation emulated-pi lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# The tests run against a real broker, emulator, browser, Prometheus and sshd.
system-packages:
	@if ! command -v apt-get >/dev/null; then echo "The tests need: $(SYSTEM_PACKAGES)"; \
	elif dpkg-query -W -f '$${Status}\n' $(SYSTEM_PACKAGES) 2>&1 | grep -qv ' ok installed'; then \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); set -x; $$sudo apt-get update -qq && \
		$$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(SYSTEM_PACKAGES); \
	fi
