#!/bin/sh
# Blocks until the test opens the gate named $1, and gives up if the test has gone.
gates=$(dirname "$0")/gates
echo $$ >>"$gates/$1.arrivals"
until [ -e "$gates/$1.open" ]; do
    [ -d "$gates" ] || exit 1
    sleep 0.05
done
