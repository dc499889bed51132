#!/usr/bin/env bash
# Installs or upgrades edgesort as a service. Settings, engines and the journal are never touched.
set -euo pipefail
umask 022

fail() { echo "install.sh: $*" >&2; exit 1; }

root=
case "$#:${1-}" in
    0:) [ "$(id -u)" = 0 ] || fail "run it with sudo" ;;
    2:--root) root=$(realpath -m -- "$2") ;;
    *) fail "usage: sudo install.sh, or install.sh --root DIR to fill an image and leave this machine alone" ;;
esac
here=$(dirname "$(realpath "$0")")
python=${PYTHON:-/usr/bin/python3}
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
    fail "$python is not Python 3.10 or later; use JetPack 6 or Raspberry Pi OS 12, or later"

# Whatever is compiled, and both kinds of unit. A library that does not fit the others fails as it is imported.
imports='import cv2, gpiod, onnx, onnxruntime, pi_heif, simplejpeg, edge.cli.run, edge.cli.serve, edge.mqtt.publisher'
extras= running=()

apt_install() {
    if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ]; then
        apt-get update
        apt-get install -y --no-install-recommends --no-upgrade "$@"  # a Jetson's packages must move together
    fi
}

if [ -z "$root" ]; then
    packages=(python3-venv python3-gi gir1.2-{aravis-0.8,gst-plugins-base-1.0} gstreamer1.0-plugins-{base,good} gpiod)
    imports+='; from gi.repository import GLib'
    if [ -e /etc/nv_tegra_release ]; then
        export PATH=/usr/local/cuda/bin:$PATH  # pycuda is compiled against it
        command -v nvcc >/dev/null || fail "CUDA is missing; run: sudo apt install nvidia-jetpack"
        apt_install "${packages[@]}" nvidia-l4t-gstreamer python3-libnvinfer python3-dev build-essential
        # JetPack 6.1 and 6.2 link TensorRT to a library that nothing pulls in. Other releases have no such package.
        if [[ $("$python" -c 'import tensorrt' 2>&1) = *libnvdla_compiler* ]]; then
            apt_install nvidia-l4t-dla-compiler
            ldconfig
        fi
        extras='[jetson]' imports+='; import pycuda.driver, tensorrt'
    else
        ! grep -qs "Raspberry Pi" /proc/device-tree/model || packages+=(gstreamer1.0-libcamera)
        apt_install "${packages[@]}"
    fi
fi

# TensorRT and GStreamer's bindings are the system's. All else is the environment's own, even where the system's is
# new enough: Raspberry Pi OS's simplejpeg is built for numpy 1, and crashes under the numpy 2 that pip brings.
fill() {
    "$python" -m venv --system-site-packages "$1" &&
        "$1/bin/pip" install --quiet --force-reinstall --no-index --find-links "$work/wheels" \
            "$(echo "$work"/wheels/edgesort-*.whl)$extras" &&
        "$1/bin/python" -I -c "$imports"
}

# Built from a copy, so that root leaves nothing in the checkout; and tried before a running line is stopped.
work=$(mktemp -d -p "${TMPDIR:-/var/tmp}")  # /tmp may be in memory
trap 'rm -rf "$work"' EXIT
mkdir "$work/source"
cp -r "$here"/../{pyproject.toml,README.md,LICENSE,edge,tools,engines} "$work/source"
"$python" -m venv "$work/trial"
"$work/trial/bin/pip" install --quiet "pip>=24"
"$work/trial/bin/pip" wheel --quiet --wheel-dir "$work/wheels" "$work/source$extras"
venv=$root/opt/edgesort
if [ -e "$venv/bin/edgesort" ]; then
    fill "$work/trial" || fail "this release does not load here, so the old one was left as it is"
fi
if [ -z "$root" ]; then
    mapfile -t running < <(systemctl list-units --plain --no-legend --state=active,activating \
        edgesort.service 'edgesort@*.service' edgesort-field.service | cut -d ' ' -f 1)
    [ "${#running[@]}" = 0 ] || systemctl stop "${running[@]}"
fi
fill "$venv"

units=$root/etc/systemd/system
install -D -m 644 -t "$units" "$here"/*.service
for unit in edgesort edgesort@ edgesort-field; do
    install -D -m 644 "$here/common.conf" "$units/$unit.service.d/10-common.conf"
done
rm -f "$units/edgesort-engine.service"  # now a template
install -m 755 -t "$venv/bin" "$here/free-argus"
install -D -m 644 -t "$root/etc/udev/rules.d" "$here"/*.rules
install -D -m 644 "$here/sysusers.conf" "$root/etc/sysusers.d/edgesort.conf"
install -D -m 644 "$here/limits.conf" "$root/etc/security/limits.d/edgesort.conf"
install -D -m 755 -t "$root/usr/local/bin" "$here/edgesort"
# Settings may hold passwords. New files there take the folder's group, so the service can read them.
install -d -m 2750 "$root/etc/edgesort"
install -d "$root/var/lib/edgesort"
if [ "$(id -u)" = 0 ]; then
    systemd-sysusers ${root:+"--root=$root"} edgesort.conf
    IFS=: read -r _ _ user group _ < <(grep '^edgesort:' "$root/etc/passwd")
    chgrp "$group" "$root/etc/edgesort"
    chown "$user:$group" "$root/var/lib/edgesort"
fi

if [ -z "$root" ]; then
    udevadm control --reload
    udevadm trigger --subsystem-match={gpio,spidev,usb}
    systemctl daemon-reload
fi
if [ "${#running[@]}" != 0 ]; then
    systemctl start "${running[@]}"
    echo "Upgraded, and running again: ${running[*]}."
else
    echo "Installed. Next: sudo edgesort calibrate /etc/edgesort/line.toml (see docs/jetson.md)"
fi
