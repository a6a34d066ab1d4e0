#!/bin/sh
# What the examples of fl-allreduce(1) take for granted.
set -eu
for model in 0.safetensors a.safetensors b.pt c.npz d.npz e.npz; do
	make-model --seed "$(printf %d "'$model")" "$model" w:F32:4x3
done
printf 'id=%s samples=10 loss=1 model=%s\n' a a.safetensors b b.pt c c.npz d d.npz e e.npz >reports
cut -d ' ' -f 1,2 reports | fl-register
fl-select --all --round 7 >/dev/null
cp reports round1
cp reports round2
head -n 2 reports >east
tail -n 3 reports >west
