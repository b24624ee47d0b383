#!/usr/bin/env bash
# Fails when an include points the wrong way. Each folder may use itself and those listed for it.
set -euo pipefail
cd "$(dirname "$0")/.."

status=0
allow() {
    local folder=$1 allowed
    allowed=$(IFS='|' && echo "$*")
    if grep -rnE --include='*.[ch]' '^\s*#\s*include\s*"[^"]*/' "$folder" |
        grep -vE "include\s*\"($allowed)/[^.]"; then
        echo "$folder/ may include only from: $*" >&2
        status=1
    fi
}

allow node
allow harbor node
allow cluster node harbor/link
allow lualib node harbor cluster
allow service node harbor cluster lualib
exit $status
