#!/usr/bin/env bash
# Installs the last commit from a clone, by `make install` and as a package. With the clone gone,
# each must write a project, check it, test it and run it, and build a C module against its headers.
set -Eeuo pipefail
trap 'echo "$0:$LINENO failed: $BASH_COMMAND" >&2' ERR
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone --quiet "file://$repository" clone
make -s -C clone -j"$(nproc)" CFLAGS=-O0 LTO=0 install deb PREFIX="$scratch/installed"
dpkg-deb --extract clone/build/skyharbor_*.deb package
rm -rf clone

cat >answer.c <<'C'
#include <lua.h>
#include <skynet.h>

int luaopen_answer(lua_State *L)
{
    lua_pushinteger(L, PTYPE_CLIENT);
    return 1;
}
C
cat >modules.lua <<'LUA'
local skynet = require "skynet.manager"
skynet.start(function()
    local word = require("lpeg").R "az" ^ 1
    print(require("cjson").encode { require "answer", word:match "ab!" })
    skynet.abort()
end)
LUA
echo 'start = "modules" lua_cpath = "./?.so"' >modules.conf

try() {
    local prefix=$1 project=$scratch/$2 skyharbor=$1/bin/skyharbor flags
    test -s "$prefix/share/skyharbor/types/skynet.lua"
    test -s "$prefix/lib/systemd/system/skyharbor@.service"
    compgen -G "$prefix/share/man/man1/skyharbor.1*" >/dev/null

    "$skyharbor" new "$project" >/dev/null
    (cd "$project" && "$skyharbor" test && luacheck --quiet .)
    (cd / && "$skyharbor" check "$project/node.conf")
    (cd / && exec "$skyharbor" "$project/node.conf") >"$project/log" &
    timeout 60 sh -c "until grep -q 'Hello, world' \"\$0\"; do sleep 0.1; done" "$project/log" ||
        cat "$project/log"
    kill $!
    wait $!
    grep 'Hello, world' "$project/log"
    if command -v lua-language-server >/dev/null; then
        "$repository/scripts/typecheck.sh" "$project"
    fi

    read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags skyharbor)
    cc -shared -fPIC "${flags[@]}" -o answer.so answer.c
    "$skyharbor" modules.conf | grep -Fx '[3,3]'
}

try "$scratch/installed" by_make
try "$scratch/package/usr" by_package
if command -v systemd-analyze >/dev/null; then
    # It warns of a key that it does not know, but exits with 0.
    complaints=$(systemd-analyze verify --man=no installed/lib/systemd/system/skyharbor@.service 2>&1)
    [[ -z $complaints ]] || { echo "$complaints" && exit 1; }
fi
echo "Both installations work."
