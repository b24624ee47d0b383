#!/usr/bin/env bash
# install.sh EXECUTABLE DESTDIR PREFIX VERSION LUA_PACKAGE
set -euo pipefail
executable=$1 prefix=$3 version=$4 lua=$5
to=$2$prefix
umask 022

install -D -m 755 "$executable" "$to/bin/skyharbor"
install -D -m 644 -t "$to/include/skyharbor" node/skynet*.h
install -D -m 644 -t "$to/share/man/man1" docs/skyharbor.1
install -D -m 644 -t "$to/share/doc/skyharbor" docs/*.md config/reference.conf

rm -rf "$to/share/skyharbor/types"
"$executable" new --api "$to/share/skyharbor/types" >/dev/null

mkdir -p "$to/lib/pkgconfig" "$to/lib/systemd/system"
sed "s|/usr/bin/|$prefix/bin/|" config/skyharbor@.service >"$to/lib/systemd/system/skyharbor@.service"
cat >"$to/lib/pkgconfig/skyharbor.pc" <<PC
prefix=\${pcfiledir}/../..
includedir=\${prefix}/include
typesdir=\${prefix}/share/skyharbor/types

Name: skyharbor
Description: Headers for C services and Lua modules, which link to nothing: the node has it all
Version: $version
Requires.private: $lua
Cflags: -I\${includedir}/skyharbor
PC
