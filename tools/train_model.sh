#!/usr/bin/env bash
# Rebuild a shipped model: tools/train_model.sh harvard|freesurfer|decathlon DATA [train options]
#
# DATA holds decathlon/, hcp/ (with images/, labels/ and freesurfer/) and hcp_more/. The weights end
# up in runs/NAME/model.safetensors. Repeat the command to resume it.
set -euo pipefail
name=${1:?name a model} data=${2:?give the data folder}
shift 2
options=(--threads 1 "$@")

train() { hipposeg train "$@" "${options[@]}"; }

# Both HCP models start from this one, which learns every contrast from the most brains.
pretrain() {
    train --data "$data/hcp_more" --data "$data/hcp/freesurfer" --init decathlon --contrast any \
        --borrow-parts --steps 6000 --learning-rate 0.006 -o runs/pretrained \
        --licence "CC BY-SA 4.0, with the HCP Open Access Data Use Terms"
}

# Blend a share of the pretrained weights back in, and set the mask's threshold.
finish() {
    python "$(dirname "$0")/blend_weights.py" runs/{"$1-tuned",pretrained}/model.safetensors \
        -o "runs/$1/model.safetensors" "${@:2}"
}

case $name in
harvard)
    pretrain
    train --data "$data/hcp/labels" --init runs/pretrained/model.safetensors --borrow-parts \
        --steps 2500 -o runs/harvard-tuned
    finish harvard --share 0.2 --threshold 0.5
    ;;
freesurfer)
    pretrain
    train --data "$data/hcp_more" --init runs/pretrained/model.safetensors --borrow-parts \
        --steps 3000 --learning-rate 0.002 --seed 1 -o runs/freesurfer-tuned
    finish freesurfer --share 0 --threshold 0.47
    ;;
decathlon)
    train --data "$data/decathlon" --licence "CC BY-SA 4.0" -o runs/decathlon
    ;;
*)
    echo "There is no model '$name'. Name harvard, freesurfer or decathlon." >&2
    exit 2
    ;;
esac
