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

extras= running=()
if [ -z "$root" ]; then
    packages=(python3-venv python3-gi gir1.2-gst-plugins-base-1.0 gstreamer1.0-plugins-{base,good} gpiod)
    if [ -e /etc/nv_tegra_release ]; then
        packages+=(nvidia-l4t-gstreamer python3-libnvinfer python3-dev build-essential)
        extras='[jetson]'
        export PATH=/usr/local/cuda/bin:$PATH  # pycuda is compiled against it
        command -v nvcc >/dev/null || fail "CUDA is missing; run: sudo apt install nvidia-jetpack"
    elif grep -qs "Raspberry Pi" /proc/device-tree/model; then
        packages+=(gstreamer1.0-libcamera)
    fi
    if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u)" != installed ]; then
        apt-get update
        apt-get install -y --no-install-recommends "${packages[@]}"
    fi
fi

# Built from a copy, so that root leaves nothing in the checkout; and fetched before a running line is stopped.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/source"
cp -r "$here"/../{pyproject.toml,README.md,LICENSE,edge,tools,engines} "$work/source"
venv=$root/opt/edgesort
"$python" -m venv --system-site-packages "$venv"  # TensorRT and GStreamer's bindings are the system's
"$venv/bin/pip" install --quiet "pip>=24"  # older ones let the system's setuptools into a build
"$venv/bin/pip" wheel --quiet --wheel-dir "$work/wheels" "$work/source$extras"
for service in edgesort edgesort-field; do
    if [ -z "$root" ] && [[ $(systemctl is-active "$service") = activ* ]]; then
        running+=("$service")
        systemctl stop "$service"
    fi
done
wheel=$(echo "$work"/wheels/edgesort-*.whl)
"$venv/bin/pip" install --quiet --no-index --find-links "$work/wheels" "$wheel$extras"
"$venv/bin/pip" install --quiet --no-index --no-deps --force-reinstall "$wheel"  # the version may be the same

install -D -m 644 -t "$root/etc/systemd/system" "$here"/*.service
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
    udevadm trigger --subsystem-match=gpio
    systemctl daemon-reload
fi
if [ "${#running[@]}" != 0 ]; then
    systemctl start "${running[@]}"
    echo "Upgraded, and running again: ${running[*]}."
else
    echo "Installed. Next: sudo edgesort calibrate /etc/edgesort/line.toml (see docs/jetson.md)"
fi
