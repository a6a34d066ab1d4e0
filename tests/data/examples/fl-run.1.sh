#!/bin/sh
# What the examples of fl-run(1) take for granted.
set -eu
ln -s "$FL_BUILD/examples/digits/train" train
"$EXAMPLES/digits/deal" >clients.csv
./train --init 0.safetensors
