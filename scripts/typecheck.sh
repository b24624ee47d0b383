#!/usr/bin/env bash
# Runs lua-language-server on a folder, the project's by default, and fails on any warning.
set -euo pipefail
folder=$(realpath "${1:-$(dirname "$0")/..}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
lua-language-server --check="$folder" --checklevel=Warning --check_format=pretty \
    --logpath="$scratch/log" --metapath="$scratch/meta" | tr '\r' '\n' | grep -vE '^(>|\s*$)'
