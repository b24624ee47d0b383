#!/usr/bin/env bash
# test.sh BUILD PATH... [OPTION...]: runs the Lua tests, and beside them the cmocka programs if the
# first PATH holds those.
set -euo pipefail
build=$1
shift

run_unit_tests() {
    local source output status=0
    for source in tests/unit/*_test.c; do
        if output=$("$build/${source%.c}" 2>&1); then
            echo "$source: $(grep -c '^\[ *OK \]' <<<"$output") passed"
        else
            printf '%s\nFAIL %s\n' "$output" "$source"
            status=1
        fi
    done
    return $status
}

status=0
if [[ $1 == tests || $1 == tests/unit ]]; then
    run_unit_tests &
    unit_tests=$!
fi
[[ $1 != tests/unit ]] || shift
[[ ${1:--} == -* ]] || "$build/skyharbor" test "$@" || status=1
if [[ -v unit_tests ]] && ! wait "$unit_tests"; then
    echo "A cmocka program has failed; see above."
    status=1
fi
exit $status
