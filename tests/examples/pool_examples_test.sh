#!/usr/bin/env bash
# The examples on pool.h, run as a reader would run them.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

the_short_example_counts_its_runs() {
    expect_equal "$("$build_dir/docs/examples/hello_pool")" 'run 1'
    expect_equal "$("$build_dir/docs/examples/hello_pool" hello-data)" 'run 2'
    test -f hello-data/base/1/100
}

the_ledger_recovers_its_last_run() {
    expect_equal "$("$build_dir/docs/examples/ledger/ledger" "$PWD/data")" 'balances: -10 and 10'
    expect_equal "$("$build_dir/docs/examples/ledger/ledger" "$PWD/data")" 'balances: -20 and 20'
}

run_test the_short_example_counts_its_runs
run_test the_ledger_recovers_its_last_run
end_tests
