#!/usr/bin/env bash
# soak.sh MINUTES BUILD...
# Runs the long forms of the seeded tests in each build by turns, with a fresh seed each time, and
# starts no more once the time is up. TIDEPOOL_JOBS says how many run at once.
set -euo pipefail
jobs=${TIDEPOOL_JOBS:-1}
[[ $# -ge 2 && $1 =~ ^[1-9][0-9]*$ && $jobs =~ ^[1-9][0-9]*$ ]] || {
    echo "usage: [TIDEPOOL_JOBS=N] $0 MINUTES BUILD..." >&2
    exit 2
}
deadline=$((SECONDS + $1 * 60))
builds=("${@:2}")
source_dir=$(cd "$(dirname "$0")/../.." && pwd)

# A folder of tests/, the counts to set as TIDEPOOL_NAME, and patterns of tests' names. Each run
# takes well under a minute. Sanitized builds get a quarter of each count, rounded up.
runs=(
    'torture  LAPS=60                       crowded_pool'
    'torture  LAPS=24                       crowded_table'
    'store    CRASHES=400 KILLS=40          crash_leaves lose_no_commit loses_no_commit'
    'faults   FAULT_POINTS=40               a_new_pool pool_work a_pools_'
    'table    STEPS=200000                  power_cuts'
    'pool     CRASHES=400                   matches_its_model survives_any_fault'
    'faults   FAULT_POINTS=40               a_new_store a_commit a_stores_'
    'torture  LAPS=60                       crowded_pool'
    'store    DELAYS=1 CRASHES=120 KILLS=8  lose_no_commit loses_no_commit'
    'examples CRASHES=200 KILLS=20          survives power_cuts'
    'faults   FAULT_POINTS=40               a_base_copy a_standby a_promotion a_replay_'
    'table    DELAYS=1 STEPS=40000          concurrent_transfers'
    'replay   DELAYS=1                      any_batching is_killed each_failed_call'
    'faults   FAULT_POINTS=40               a_new_table a_transaction a_vacuum a_tables_'
    'page     RANDOM_PAGES=80000            the_model damaged_pages'
    'tids                                   the_model many_threads'
    'access                                 the_model'
    'fuzz     FUZZ_RUNS=2000                do_no_harm'
)

work=$(mktemp -d)
chmod 755 "$work"
declare -A titles=() commands=() launchers=() logs=() # By process id.
passed=0
failed=0

clean_up() {
    ((${#commands[@]} == 0)) || kill "${!commands[@]}" 2>/dev/null || true
    wait
    rm -rf "$work"
}
trap clean_up EXIT

# GCC 12's sanitizers cannot start under the address randomization of newer kernels.
fixed_addresses=()
if setarch -R true 2>/dev/null; then
    fixed_addresses=(setarch -R)
fi

# start BUILD FOLDER [NAME=COUNT...] PATTERN...
start() {
    local build=$1 folder=$2 word share=1 patterns=() settings=("TIDEPOOL_SEED=$SRANDOM")
    local launcher=("${fixed_addresses[@]}" env "TIDEPOOL_SOURCE=$source_dir" "TIDEPOOL_BUILD=$build")
    grep -q '^CFLAGS = .*-fsanitize' "$build/Makefile" && share=4
    for word in "${@:3}"; do
        if [[ $word == *=* ]]; then
            settings+=("TIDEPOOL_${word%=*}=$(((${word#*=} + share - 1) / share))")
        else
            patterns+=("$word")
        fi
    done
    local command=("${launcher[@]}" TIDEPOOL_TIMEOUT=600 "${settings[@]}"
        "$build/tests/$folder/check" "${patterns[@]}")
    local log=$work/$((++started)).log
    TMPDIR=$work "${command[@]}" >"$log" 2>&1 </dev/null &
    titles[$!]="${build##*/}: $folder ${patterns[*]}"
    commands[$!]=$(printf '%q ' "${command[@]}")
    launchers[$!]=$(printf '%q ' "${launcher[@]}")
    logs[$!]=$log
}

# The harness prints a command for each test that failed, unless the whole program broke down.
report_failure() {
    local line
    grep -vE '^(ok |1\.\.|# to repeat: )' "${logs[$1]}" | head -n 200 || true
    while read -r line; do
        echo "To repeat that test: ${launchers[$1]}$line"
    done < <(sed -n 's/^# to repeat: //p' "${logs[$1]}")
    echo "To repeat the run: ${commands[$1]}"
}

await_one() {
    local id result=ok
    until id=$(find_finished); do
        sleep 0.2
    done
    wait "$id" || result=FAILED
    printf '%3d:%02d %-6s %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$result" "${titles[$id]}"
    if [[ $result == ok ]]; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        report_failure "$id"
    fi
    unset "commands[$id]"
}

find_finished() {
    local id
    for id in "${!commands[@]}"; do
        kill -0 "$id" 2>/dev/null || {
            echo "$id"
            return
        }
    done
    return 1
}

started=0
while ((SECONDS < deadline)); do
    # Neighbours use different builds, and each lap moves them all on by one.
    lap=$((started / ${#runs[@]})) place=$((started % ${#runs[@]}))
    read -ra words <<<"${runs[place]}"
    start "${builds[(lap + place) % ${#builds[@]}]}" "${words[@]}"
    ((${#commands[@]} < jobs)) || await_one
done
while ((${#commands[@]})); do
    await_one
done
echo "$passed passed, $failed failed, 0 skipped"
((failed == 0))
