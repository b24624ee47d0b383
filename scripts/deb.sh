#!/usr/bin/env bash
# deb.sh BUILD VERSION LUA_PACKAGE: packs what install.sh installs as BUILD/skyharbor_*.deb.
set -euo pipefail
build=$1 version=$2 lua=$3
umask 022
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/root

scripts/install.sh "$build/skyharbor" "$root" /usr "$version" "$lua"
strip --strip-debug "$root/usr/bin/skyharbor"
gzip -9n "$root/usr/share/man/man1/skyharbor.1"
mkdir -p "$root/DEBIAN" "$root/etc/skyharbor" "$scratch/debian"

# dpkg-shlibdeps will run only in what looks like a source package.
touch "$scratch/debian/control"
depends=$(cd "$scratch" && dpkg-shlibdeps -O root/usr/bin/skyharbor | sed 's/^shlibs:Depends=//')
architecture=$(dpkg --print-architecture)
cat >"$root/DEBIAN/control" <<CONTROL
Package: skyharbor
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-Local build} <${DEBEMAIL:-root@localhost}>
Section: net
Priority: optional
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: $depends
Suggests: lua-cjson, lua-lpeg, liblua5.4-dev
Description: clustered actor runtime for Lua and C services
 Runs programs that were written for skynet, on a mesh of nodes with
 encrypted links.
CONTROL
for script in postinst postrm; do
    printf '#!/bin/sh\nset -e\n[ ! -d /run/systemd/system ] || systemctl daemon-reload\n' \
        >"$root/DEBIAN/$script"
    chmod +x "$root/DEBIAN/$script"
done
dpkg-deb --root-owner-group --build "$root" "$build/skyharbor_${version}_$architecture.deb"
