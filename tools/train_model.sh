#!/usr/bin/env bash
# Rebuild a shipped model: tools/train_model.sh EDITION DATA
#
# DATA holds decathlon/, hcp/ (with images/, labels/ and freesurfer/), hcp_more/ and head_maps/. The
# weights end up in runs/EDITION/model.safetensors. Repeat the command to resume it.
#
# The second editions start from the first, and learn from its masks. The first editions were
# trained with the augmentation of hipposeg 0.2, and `decathlon` with that of 0.1: check out that
# release, and run its copy of this script, to rebuild them as they were. Only the last stage of the
# shipped second editions shrank crops as hard as today's recipe does, so check the thresholds again.
set -euo pipefail
name=${1:?name an edition} data=${2:?give the data folder}
export OMP_NUM_THREADS=1

retrain() { python "$(dirname "$0")/retrain.py" "$data" "$@"; }

# The two protocols take turns, so that each gains from the other's labels.
stages() {
    retrain harvard --init harvard-1 --steps 2000 --learning-rate 0.002 -o runs/stage-1
    retrain freesurfer --init runs/stage-1/model.safetensors --steps 3600 \
        --learning-rate 0.0025 --seed 1 -o runs/stage-2
    retrain harvard --init runs/stage-2/model.safetensors --steps 4600 \
        --learning-rate 0.002 --seed 2 -o runs/stage-3
}

# Blend a share of an earlier stage back in, and set the mask's threshold.
blend() {
    python "$(dirname "$0")/blend_weights.py" runs/{"$1","$2"}/model.safetensors \
        --share "$3" --threshold "$4" -o "runs/$5/model.safetensors"
}

# Blend two stages, and end with a short one of the protocol's own.
finish() {
    local protocol=$1 threshold=$2 seed=$3
    blend "${@:4}" "$threshold" "$protocol-blend"
    retrain "$protocol" --init "runs/$protocol-blend/model.safetensors" --steps 400 \
        --learning-rate 0.0007 --seed "$seed" -o "runs/$protocol-last"
    blend "$protocol-last" "$protocol-blend" 0.1 "$threshold" "$name"
}

case $name in
harvard-2)
    stages
    finish harvard 0.48 4 stage-3 stage-1 0.2
    ;;
freesurfer-2)
    stages
    retrain freesurfer --init runs/stage-3/model.safetensors --steps 1600 \
        --learning-rate 0.0015 --seed 3 -o runs/stage-4
    finish freesurfer 0.44 5 stage-4 stage-2 0.4
    ;;
decathlon-1)
    hipposeg train --data "$data/decathlon" --licence "CC BY-SA 4.0" -o runs/decathlon-1
    ;;
*)
    echo "There is no recipe for '$name'. Name harvard-2, freesurfer-2 or decathlon-1." >&2
    exit 2
    ;;
esac
