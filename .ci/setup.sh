# Installs what the checks need, and points the environment at it. The other scripts source this.
# Debian packages go on the system. The rest goes in the build folder, which lies outside the clone,
# so that a fresh clone builds only Rowband's own crates.

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/rowband-build}
tools=$CARGO_TARGET_DIR/ci
mkdir -p "$tools"

# Cargo goes by the times of files, and so could take another clone's crates for this one's.
if [ "$(cat "$tools/clone" 2>/dev/null)" != "$PWD" ]; then
    cargo clean --quiet --workspace
    rm -rf "$CARGO_TARGET_DIR/bare-metal"
    echo "$PWD" >"$tools/clone"
fi

# stage NAME COMMAND... runs a command, and prints how long it took.
stage() {
    local start=$SECONDS
    "${@:2}"
    printf '== %4d s  %s\n' $((SECONDS - start)) "$1"
}

# apt_install PACKAGE... installs those that are missing, where there is apt.
apt_install() {
    local missing=() package as_root
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] && command -v apt-get >/dev/null || return 0
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
}
apt_install libvulkan1 mesa-vulkan-drivers vulkan-validationlayers python3-venv

[ -e "$tools/python/bin/pip" ] || python3 -m venv "$tools/python"
"$tools/python/bin/pip" install -q --disable-pip-version-check \
    numpy scipy pandas xarray python-flint pillow pytest ruff mypy 'dask[array,distributed]'
PATH=$tools/python/bin:$PATH

conda=$(command -v micromamba || command -v mamba || command -v conda || true)

# from_conda_forge NAME PACKAGE... installs packages in $tools/NAME, once.
from_conda_forge() {
    [ "$(cat "$tools/$1/ready" 2>/dev/null)" != "${*:2}" ] || return 0
    "$conda" create -y -q -p "$tools/$1" --override-channels -c conda-forge "${@:2}" >/dev/null
    echo "${*:2}" >"$tools/$1/ready"
}

use_driver() { export VK_DRIVER_FILES=$1 VK_ICD_FILENAMES=$1; }

# A lavapipe that has cooperative matrices. Its layer needs its own C++ library.
use_recent_lavapipe() {
    from_conda_forge vulkan 'mesa-lavapipe>=26.2' vulkan-validation-layers
    mkdir -p "$tools/lib"
    ln -sf "$tools"/vulkan/lib/{libVkLayer_khronos_validation.so,libstdc++.so.6} "$tools/lib"
    use_driver "$(ls "$tools"/vulkan/share/vulkan/icd.d/lvp_icd*.json)"
    export LD_LIBRARY_PATH=$tools/lib VK_LAYER_PATH=$tools/vulkan/share/vulkan/explicit_layer.d
}
