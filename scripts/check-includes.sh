#!/usr/bin/env bash
# Fails when an include or a require points the wrong way.
set -euo pipefail
cd "${1:-$(dirname "$0")/..}"

status=0
complain() {
    echo "$1" >&2
    status=1
}
any_of() { (IFS='|' && echo "($*)"); }

# allow FOLDER OTHER...: its C may include from itself and from the others.
allow() {
    local include='\s*#\s*include\s*' ours='(\.|node|harbor|cluster|lualib|service|tests|examples)'
    if grep -rnE --include='*.[ch]' "^$include(\"[^\"]*/|<\.?$ours/)" "$1" |
        grep -vE ":$include\"$(any_of "$@")(/\w+)+\.h\""; then
        complain "$1/ may include only from: $*"
    fi
}

allow node
allow node/base
allow node/sched node/base
allow harbor node
allow harbor/link node
allow cluster node harbor/link
allow lualib node harbor cluster
allow service node harbor cluster lualib

# confine TOOL USER...: only the tool and those that are listed may require skynet.TOOL.
confine() {
    if grep -rnE --include='*.lua' "require\W+skynet\.$1\b" lualib service |
        grep -vE "^(lualib/skynet|service)/$(any_of "$@")[./]"; then
        complain "skynet.$1 may be required only by: $*"
    fi
}

confine command toolkit/command
confine test command
confine operate command debug
confine toolkit command test operate
exit $status
