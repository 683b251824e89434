#!/usr/bin/env bash
# Checks protocol.pml in every order of its steps, and again with each of its safeguards left out.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

model=$source_dir/tests/torture/protocol.pml

# verify FRAMES OMIT
verify() {
    [[ -x $scratch/pan ]] || (cd "$scratch" && spin -a "$model" && cc -w -DSAFETY -o pan pan.c)
    FRAMES=$1 OMIT=$2 "$scratch/pan" -n -w22 | tee report
}

the_protocol_has_no_race_or_deadlock() {
    local frames
    for frames in 1 2; do
        verify "$frames" 0
        grep -q 'errors: 0$' report
        expect_equal "$(grep -cE 'not completed|too small' report)" 0
    done
}

# expect_fault FRAMES SAFEGUARD ASSERTION
expect_fault() {
    verify "$1" "$(sed -n "s/^#define $2 *\([0-9]\).*/\1/p" "$model")"
    grep 'assertion violated' report | grep -qF "$3"
}

each_safeguard_is_missed_when_left_out() {
    expect_fault 1 SIZE_RECHECK 'block<file_blocks'
    expect_fault 2 TABLE_RECHECK 'table[block]'
    expect_fault 1 DETACH_VERSION 'tag[f]=='
    expect_fault 1 EVICTION_SWAP 'state[f]'
    expect_fault 1 DROP_RECHECK 'latest[block]'
    expect_fault 1 DROP_WAIT '<file_blocks'
    expect_fault 1 FREE_RECHECK 'is_taken[f]'
    expect_fault 1 WRITE_RECHECK 'tag[f]==listed'
    expect_fault 1 CHECKPOINT_WAIT 'covered'
}

for name in the_protocol_has_no_race_or_deadlock each_safeguard_is_missed_when_left_out; do
    if [[ $(command -v spin) ]]; then run_test "$name"; else skip_test "$name" 'needs spin'; fi
done
end_tests
