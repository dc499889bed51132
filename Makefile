PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet
JETSON ?= $(wildcard /etc/nv_tegra_release)
BOARD ?= $(or $(JETSON),$(wildcard /proc/device-tree/model))
# What the tests run for real: the broker, PostgreSQL, the browser, systemd's checker, FFmpeg, a Modbus client,
# GStreamer, and Aravis's fake camera in a network of its own.
APT := mosquitto postgresql chromium fonts-noto-cjk systemd ffmpeg mbpoll \
	build-essential pkg-config libcairo2-dev libgirepository1.0-dev \
	gir1.2-gstreamer-1.0 gir1.2-gst-plugins-base-1.0 gir1.2-gst-rtsp-server-1.0 \
	gstreamer1.0-plugins-base gstreamer1.0-plugins-good gir1.2-aravis-0.8 iproute2 util-linux

.PHONY: demo install test smoke-arm lint system-packages

demo: .venv/.demo
	$(BIN)/edgesort demo

# A board's TensorRT and PyGObject are the system's. They are hidden while pip runs, or it would also keep the system's
# other compiled packages, which were built for an older numpy.
install:
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[demo,train]'
ifneq ($(JETSON),)
	PATH="/usr/local/cuda/bin:$$PATH" $(PIP) --editable '.[jetson]'
endif
ifneq ($(BOARD),)
	$(PYTHON) -m venv --system-site-packages .venv
	$(BIN)/edgesort doctor
else
	@$(PIP) --editable '.[camera]' 2>/dev/null || echo "PyGObject does not build here, so live cameras are left out: see docs/jetson.md"
endif

test:
	$(MAKE) --jobs 2 .venv/.all system-packages
	$(MAKE) --jobs 2 --output-sync lint .venv/.camera
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

smoke-arm: .venv/.all
	PYTHON=$(BIN)/python tests/arm/smoke.sh

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

system-packages:
	@if [ "$$(dpkg-query -W -f '$${db:Status-Status}\n' $(APT) 2>&1 | sort -u)" != installed ]; then \
		as_root=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$as_root apt-get update -qq && \
		$$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(APT); \
	fi

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | $(BIN)/pip
	$(PIP) --editable '.[demo]'
	@touch $@

.venv/.all: pyproject.toml | $(BIN)/pip
	$(PIP) --no-compile --editable '.[demo,train,dev]'
	@touch $@

.venv/.camera: pyproject.toml | $(BIN)/pip system-packages
	$(PIP) --editable '.[camera]'
	@touch $@
