#!/bin/sh
# Runs a command with several software Vulkan devices, each held to one core:
#     lavapipe.sh COUNT COMMAND...
# LAVAPIPE_ICD names the driver's manifest, if it is not the system's.
set -eu
count=${1:?usage: lavapipe.sh COUNT COMMAND...}
shift
manifest=${LAVAPIPE_ICD:-$(echo /usr/share/vulkan/icd.d/lvp_icd*.json | cut -d ' ' -f 1)}
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
# One device opened twice would share its thread, so each gets a manifest of its own.
for index in $(seq "$count"); do
    cp "$manifest" "$folder/$index.json"
    list=${list:+$list:}$folder/$index.json
done
VK_ICD_FILENAMES=$list VK_DRIVER_FILES=$list LP_NUM_THREADS=1 "$@"
