#!/usr/bin/env bash
# mutate.sh BUILD
# Puts each fault of mutants.txt in turn into a copy of the tree and of BUILD, one of ./dev's, and
# expects a test to fail.
set -euo pipefail
[[ $# == 1 ]] || { echo "usage: $0 BUILD" >&2; exit 2; }
TIDEPOOL_SOURCE=$(cd "$(dirname "$0")/../.." && pwd)
TMPDIR=$(mktemp -d)
chmod 755 "$TMPDIR"
TIDEPOOL_BUILD=$TMPDIR/tree/build/mutants
export TIDEPOOL_SOURCE TIDEPOOL_BUILD TMPDIR TIDEPOOL_TIMEOUT=30
trap 'rm -rf "$TMPDIR"' EXIT

# The build finds its sources two folders up, and the copies keep their times.
mkdir -p "$TMPDIR/tree/build"
tar -C "$TIDEPOOL_SOURCE" --format=pax --exclude=./build --exclude=./.git -c . |
    tar -C "$TMPDIR/tree" -x
cp -a "$1" "$TIDEPOOL_BUILD"
cd "$TIDEPOOL_BUILD"

# first_failure FOLDER
first_failure() {
    "tests/$1/check" 2>&1 </dev/null | sed -n '/^not ok/{s/^not ok [0-9]* //p;q}' || true
}

# try_mutant FILE FOLDER TEXT REPLACEMENT
try_mutant() {
    local source=../../src/$1 right test=''
    right=$(<"$source")
    if [[ $(grep -cF -- "$3" "$source") != 1 ]]; then
        echo "$1 does not have this once: $3"
        return 1
    fi
    printf '%s\n' "${right/"$3"/"$4"}" >"$source"
    make -s -j "$(nproc)" WERROR=-w "tests/$2/check" >/dev/null && test=$(first_failure "$2")
    printf '%s\n' "$right" >"$source"
    echo "$1: ${test:-"NO TEST FAILED without: $3"}"
    [[ $test ]]
}

passed=0
failed=0
while read -r file folder && IFS= read -r text && IFS= read -r replacement; do
    if try_mutant "$file" "$folder" "$text" "$replacement"; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
    fi
done < <(grep -vE '^(#|$)' "$TIDEPOOL_SOURCE/tests/torture/mutants.txt")
echo "$passed passed, $failed failed, 0 skipped"
((failed == 0))
