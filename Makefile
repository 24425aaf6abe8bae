PYTHON ?= python3
BIN := .venv/bin
SYSTEM_PACKAGES := chromium cmake g++ gcc gcc-arm-none-eabi gcc-riscv64-unknown-elf git \
	libnewlib-arm-none-eabi libstdc++-arm-none-eabi-newlib mosquitto ninja-build openssh-client \
	openssh-server picolibc-riscv64-unknown-elf prometheus qemu-system-arm qemu-user-static systemd

# Only variables from the command line count, since shells export names such as HOST for themselves.
option = $(if $(filter command line,$(origin $1)),--$2='$(subst ','\'',$(value $1))')
FLASH_OPTIONS = $(call option,HOST,host) $(call option,ROLE,role) $(call option,BOARD,board) \
	$(call option,ARGS,args) $(call option,GATEWAY,gateway) $(call option,FLEET,fleet) \
	$(call option,ENROLMENT,enrolment) $(call option,NAME,name) $(call option,WAIT,wait) \
	$(call option,SSH,ssh) $(call option,TORCH_INDEX,torch-index) $(call option,MODEL,model) \
	$(call option,HEAD,head) $(call option,PORT,port) $(call option,ARDUINO,arduino) $(call option,SETTLE,settle) \
	$(call option,SENSITIVITY,sensitivity) $(call option,WIFI,wifi) $(call option,DRIVE,drive) $(call option,OUT,out)

.PHONY: help install federation demo flash test lint system-packages

help:
	@echo "make install     create .venv with all of Cila"
	@echo "make federation  add Flower, so that gateways can learn together"
	@echo "make demo        watch a fleet learn from real recordings, with no hardware"
	@echo "make flash       set up a Linux board or a microcontroller"
	@echo "make test        lint, check types and imports, and run the tests"

install: .venv/installed

.venv/installed: pyproject.toml bench/pyproject.toml
	@echo "Installing Cila with torch and its test tools; the first time takes some minutes."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip install --quiet --editable ./bench
	@touch $@

federation: install .venv-flower/installed

# Flower's pins clash with amqtt's, so it has an environment of its own, where `cila` finds it.
.venv-flower/installed: edge/cila_edge/federation/flower/requirements.txt
	$(PYTHON) -m venv .venv-flower
	.venv-flower/bin/pip install --quiet --requirement $<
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

test: system-packages federation lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# The tests run against a real broker, emulator, browser, Prometheus and sshd.
system-packages:
	@if ! command -v apt-get >/dev/null; then echo "The tests need: $(SYSTEM_PACKAGES)"; \
	elif dpkg-query -W -f '$${Status}\n' $(SYSTEM_PACKAGES) 2>&1 | grep -qv ' ok installed'; then \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); set -x; $$sudo apt-get update -qq && \
		$$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(SYSTEM_PACKAGES); \
	fi
