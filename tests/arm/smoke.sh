#!/usr/bin/env bash
# Sorts a short belt under qemu-aarch64 with JetPack 6's Python 3.10, numpy 1.26 and OpenCV 4.
# Needs micromamba, and Debian's qemu-user-static and libc6-arm64-cross. Downloads are kept in $1.
set -euo pipefail
repo=$(realpath "$(dirname "$0")/../..")
work=$(realpath -m "${1:-${XDG_CACHE_HOME:-$HOME/.cache}/edgesort-arm}")
libc=/usr/aarch64-linux-gnu
for needed in micromamba qemu-aarch64-static; do
    command -v $needed >/dev/null || { echo "smoke.sh: install $needed" >&2; exit 1; }
done
[ -e $libc/lib/libc.so.6 ] || { echo "smoke.sh: install libc6-arm64-cross" >&2; exit 1; }

[ -x "$work/python/bin/python3.10" ] ||
    micromamba create --quiet --yes --prefix "$work/python" --platform linux-aarch64 -c conda-forge python=3.10 libstdcxx
# It is its own sys.executable, so that the pulse process is emulated too, with no binfmt entry.
python=$work/python/bin/emulated
cat >"$python" <<END
#!/bin/sh
exec qemu-aarch64-static -L $libc -E LD_LIBRARY_PATH="$work/python/lib" -0 "\$0" "$work/python/bin/python3.10" "\$@"
END
chmod +x "$python"

run=$(mktemp -d)
trap 'rm -rf "$run"' EXIT
mkdir "$run/source"
cp -r "$repo"/{pyproject.toml,README.md,LICENSE,edge,tools,engines} "$run/source"
pip=("${PYTHON:-python3}" -m pip --quiet)
"${pip[@]}" wheel --no-deps --wheel-dir "$run" "$run/source"
# pip reads markers for its own Python, and so would leave out the backport that 3.10 needs.
"${pip[@]}" install --target "$run/site" --python-version 3.10 --only-binary :all: --no-compile --no-warn-conflicts \
    --platform=manylinux{2014,_2_{17,24,26,27,28,31,34,35}}_aarch64 \
    "$run"/*.whl 'numpy==1.26.*' 'opencv-python-headless<5' exceptiongroup
cd "$run"
PYTHONPATH=$run/site STATE_DIRECTORY=$run/state "$python" "$repo/tests/arm/smoke.py"
