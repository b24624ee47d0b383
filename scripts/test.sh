#!/usr/bin/env bash
# test.sh BUILD PATH... [OPTION...]: runs the cmocka programs if the first PATH holds them, then
# the Lua tests.
set -euo pipefail
build=$1
shift

status=0
if [[ $1 == tests || $1 == tests/unit ]]; then
    for source in tests/unit/*_test.c; do
        if output=$("$build/${source%.c}" 2>&1); then
            echo "$source: $(grep -c '^\[ *OK \]' <<<"$output") passed"
        else
            printf '%s\nFAIL %s\n' "$output" "$source"
            status=1
        fi
    done
fi
[[ $1 != tests/unit ]] || shift
[[ ${1:--} == -* ]] || "$build/skyharbor" test "$@" || status=1
exit $status
