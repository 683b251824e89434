#!/usr/bin/env bash
# The B+tree example's command, as docs/btree.md shows it.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

kv() {
    "$build_dir/docs/examples/btree/kv" data "$@"
}

kv_puts_gets_scans_deletes_and_drops() {
    kv 1 put cod 3
    kv 1 put eel 5
    kv 1 put bass 2
    kv 2 put crab 8
    expect_equal "$(kv 1 get eel)" 5
    expect_equal "$(kv 1 scan b d)" $'bass\t2\ncod\t3'
    kv 1 delete cod
    expect_equal "$(kv 1 get cod 2>&1 || echo "exit $?")" $'kv: the tree has no such key\nexit 1'
    kv 1 drop
    expect_equal "$(kv 1 scan)" ''
    expect_equal "$(kv 2 scan)" $'crab\t8'
}

kv_refuses_a_wrong_command_and_makes_nothing() {
    local words
    for words in '' '1' '0 scan' 'x scan' '1 fetch a' '1 put a' '1 drop a'; do
        # shellcheck disable=SC2086 # Each word is an argument.
        expect_equal "$(kv $words 2>/dev/null || echo "exit $?")" 'exit 2'
    done
    test ! -e data
}

run_test kv_puts_gets_scans_deletes_and_drops
run_test kv_refuses_a_wrong_command_and_makes_nothing
end_tests
