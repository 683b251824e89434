#!/usr/bin/env bash
# fuzz.sh BUILD MINUTES [TARGET...]
# Runs libFuzzer on those targets, or on all, which share the time. BUILD holds tests/fuzz/fuzzer,
# and keeps the corpora from one run to the next.
set -euo pipefail
[[ ${2:-} =~ ^[1-9][0-9]*$ ]] || { echo "usage: $0 BUILD MINUTES [TARGET...]" >&2; exit 2; }
build=$1 minutes=$2
shift 2

TIDEPOOL_SOURCE=$(cd "$(dirname "$0")/../.." && pwd)
TMPDIR=$(mktemp -d)
export TIDEPOOL_SOURCE TMPDIR UBSAN_OPTIONS=print_stacktrace=1
trap 'rm -rf "$TMPDIR"' EXIT

# Older sanitizers cannot start under the address randomization of newer kernels.
fuzzer=("$build/tests/fuzz/fuzzer")
if setarch -R true 2>/dev/null; then
    fuzzer=(setarch -R "${fuzzer[@]}")
fi

# An input has at most 32 KiB, so more time or memory than this is growth without bound.
limits=(-max_len=32768 -timeout=30 -malloc_limit_mb=256 -rss_limit_mb=2048)

fuzz() {
    local target=$1 corpus=$build/corpus/$1 log=$build/corpus/$1.log
    mkdir -p "$corpus"
    [[ -e $corpus/seed-0 ]] || "${fuzzer[@]}" --target="$target" --write-seeds="$corpus" || return
    if "${fuzzer[@]}" --target="$target" "${limits[@]}" -max_total_time="$seconds" \
        -artifact_prefix="$corpus-" "$corpus" >"$log" 2>&1; then
        echo "$target: $(tail -n 1 "$log"), $(grep -o 'cov: [0-9]*' "$log" | tail -n 1)"
        return
    fi
    grep -vE '^#|NEW_FUNC' "$log" | tail -n 60
    echo "$target failed. To repeat it:"
    echo "  ${fuzzer[*]} --target=$target ${limits[*]} $(sed -n 's/.*Test unit written to //p' "$log")"
    return 1
}

targets=("$@")
(($#)) || mapfile -t targets < <("${fuzzer[@]}")
seconds=$((minutes * 60 / ${#targets[@]}))
failed=0
for target in "${targets[@]}"; do
    fuzz "$target" || failed=$((failed + 1))
done
echo "$((${#targets[@]} - failed)) passed, $failed failed, 0 skipped"
((failed == 0))
