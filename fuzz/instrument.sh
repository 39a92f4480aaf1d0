#!/usr/bin/env bash
# Cargo's wrapper around rustc for our own crate only, so that the dependencies need no second build.
# The dev profile's overflow checks and debug assertions stay on.
exec "$@" -C opt-level=2 -C debug-assertions=on -C overflow-checks=on -C passes=sancov-module \
  -C llvm-args=-sanitizer-coverage-level=4 -C llvm-args=-sanitizer-coverage-inline-8bit-counters \
  -C llvm-args=-sanitizer-coverage-pc-table -C llvm-args=-sanitizer-coverage-trace-compares
