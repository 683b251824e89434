# shellcheck shell=bash
# Sourced by test scripts. Each test is a function, run in an empty folder with `set -e`:
#
#     run_test name_of_function
#     end_tests

source_dir=${TIDEPOOL_SOURCE:-$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)}
build_dir=${TIDEPOOL_BUILD:-$PWD}
export source_dir build_dir
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tests_run=0
tests_failed=0

run_test() {
    local status
    mkdir "$scratch/$1"
    (
        set -e -o pipefail
        cd "$scratch/$1"
        "$1"
    ) >"$scratch/output" 2>&1
    status=$?
    tests_run=$((tests_run + 1))
    if ((status == 0)); then
        echo "ok $tests_run $1"
    else
        sed 's/^/# /' "$scratch/output"
        echo "not ok $tests_run $1"
        tests_failed=$((tests_failed + 1))
    fi
}

skip_test() {
    tests_run=$((tests_run + 1))
    echo "ok $tests_run $1 # SKIP $2"
}

end_tests() {
    echo "1..$tests_run"
    ((tests_failed == 0))
}

expect_equal() {
    [[ $1 == "$2" ]] || {
        printf 'expected: %s\n     got: %s\n' "$2" "$1"
        return 1
    }
}

# The functions that public headers declare, without the inline ones.
declared_functions() {
    grep -hvE '^(static|typedef)' "$@" | grep -oP '^[a-z][^(]*\b\Ktide_\w+(?=\()' | sort
}
