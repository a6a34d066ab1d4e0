#!/bin/sh
# What the examples of flpipe(7) take for granted: the digits, as for fl-run(1).
sh "$ROOT/tests/data/examples/fl-run.1.sh"
