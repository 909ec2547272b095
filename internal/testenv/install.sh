#!/bin/sh
# Installs a program that the tests or the linter need, and prints the prefix that holds it.
#
#   install.sh rabbitmq-server|postgresql|redis-server|golangci-lint [VERSION]
#
# With micromamba, each program gets a conda-forge prefix of its own in the cache, and the machine
# is otherwise untouched. Without it, servers come from Debian's packages, in Debian's version.
set -eu

say() { echo "install: $*" >&2; }
fail() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

package=${1:-}
case $package in
rabbitmq-server) version=4.2.5 ;;
postgresql) version=18 ;;
redis-server) version=8 ;;
golangci-lint) version=2.12.2 ;;
*) fail "usage: $0 rabbitmq-server|postgresql|redis-server|golangci-lint [VERSION]" ;;
esac
version=${2:-$version}

# The same folder as proc.CacheDir, where the tests look.
if [ "$(id -u)" = 0 ]; then cache=/var/cache/warren; else cache=$HOME/.cache/warren; fi
prefix=${WARREN_TEST_CACHE:-$cache}/$package-$version

if [ -e "$prefix/.complete" ]; then
	:
elif have micromamba; then
	say "$package $version from conda-forge, into $prefix"
	rm -rf "$prefix" # what an interrupted run left
	micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$package=$version" >&2
	touch "$prefix/.complete"
elif [ "$package" = golangci-lint ]; then
	say "$package $version with go install, into $prefix"
	GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
	touch "$prefix/.complete"
elif [ $# -gt 1 ]; then
	fail "a chosen version of $package ($version) comes from conda-forge: install micromamba first"
elif have apt-get; then
	say "$package from the system's packages. That may also start it as a service, which the tests do not use."
	as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
	as_root apt-get update -qq >&2
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$package" >&2
	prefix=/usr
else
	fail "neither micromamba nor apt-get is here: install $package yourself, or micromamba, or start Docker"
fi
echo "$prefix"
