# Installs what the checks need, and points the environment at it. The other scripts source this.
# Debian packages go on the system; the rest goes in target/ci.

tools=$PWD/target/ci
mkdir -p "$tools"

missing=()
for package in libvulkan1 mesa-vulkan-drivers vulkan-validationlayers python3-venv; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
done
if [ ${#missing[@]} -gt 0 ] && command -v apt-get >/dev/null; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
fi

if [ ! -e "$tools/python/ready" ]; then
    python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install -q numpy scipy pillow pytest ruff mypy 'dask[array,distributed]'
    touch "$tools/python/ready"
fi
PATH=$tools/python/bin:$PATH

conda=$(command -v micromamba || command -v mamba || command -v conda || true)

# from_conda_forge NAME PACKAGE... installs packages in $tools/NAME, once.
from_conda_forge() {
    [ -e "$tools/$1/ready" ] && return
    "$conda" create -y -q -p "$tools/$1" --override-channels -c conda-forge "${@:2}" >/dev/null
    touch "$tools/$1/ready"
}
