PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet
# What the tests run for real: the broker, GStreamer, the browser, PostgreSQL and systemd's checker.
APT := mosquitto postgresql chromium fonts-noto-cjk systemd build-essential pkg-config libcairo2-dev libgirepository1.0-dev \
	gir1.2-gstreamer-1.0 gir1.2-gst-plugins-base-1.0 gir1.2-gst-rtsp-server-1.0 \
	gstreamer1.0-plugins-base gstreamer1.0-plugins-good

.PHONY: demo install test smoke-arm lint system-packages

demo: .venv/.demo
	$(BIN)/edgesort demo

install: .venv/.all
	@$(PIP) --editable '.[camera]' 2>/dev/null || echo "PyGObject does not build here, so live cameras are left out: see docs/jetson.md"
	@$(PIP) --editable '.[jetson]' 2>/dev/null || echo "pycuda does not build here, so TensorRT is left out: see docs/engines.md"

test: lint .venv/.camera
	$(BIN)/pytest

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
	$(PIP) --editable '.[demo,train,dev]'
	@touch $@

.venv/.camera: pyproject.toml | $(BIN)/pip system-packages
	$(PIP) --editable '.[camera]'
	@touch $@
