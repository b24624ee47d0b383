#!/usr/bin/env bash
# Installs the system packages that are missing for the purposes named, by default "build".
set -euo pipefail

packages_for() {
    case $1 in
    build)
        echo gcc make libc6-dev pkg-config liblua5.4-dev libuv1-dev libsodium-dev libmsgpack-dev \
            libmimalloc-dev libsqlite3-dev libssl-dev libcurl4-openssl-dev libjansson-dev
        ;;
    test) echo libcmocka-dev curl openssl etcd-server lua-cjson lua-lpeg netcat-openbsd iproute2 ;;
    chaos) echo iproute2 nftables ;;
    lint) echo clang clang-format clang-tidy libclang-rt-dev lua-check shellcheck ;;
    package) echo git dpkg-dev ;;
    *)
        echo "usage: $0 [build|test|chaos|lint|package]..." >&2
        return 2
        ;;
    esac
}

# Whether the package is installed, or another that provides it.
installed() {
    # shellcheck disable=SC2016 # the fields are dpkg-query's
    : "${present:=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides} \n' |
        grep '^installed ' | tr ',\n' '  ')}"
    [[ $present == *" $1 "* ]]
}

wanted=()
for purpose in "${@:-build}"; do
    names=$(packages_for "$purpose")
    read -ra more <<<"$names"
    wanted+=("${more[@]}")
done

if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get. skyharbor needs what Debian calls:" >&2
    printf '  %s\n' "${wanted[@]}" >&2
    exit 0
fi

missing=()
for package in "${wanted[@]}"; do
    installed "$package" || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

echo "Installing: ${missing[*]}"
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}"
