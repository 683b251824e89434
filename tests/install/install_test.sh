#!/usr/bin/env bash
# install_test.sh BINDIR PKGCONFIGDIR MANDIR: Tidepool as its users meet it, installed.
# `make installcheck` runs this.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

tidepool=$1/tidepool
manual=$3
export PKG_CONFIG_PATH=$2${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
version=$(pkg-config --modversion tidepool) || exit 1
headers=$(pkg-config --variable=includedir tidepool)/tidepool
libdir=$(pkg-config --variable=libdir tidepool)
read -ra cflags < <(pkg-config --cflags tidepool)
cflags+=(-Wall -Wextra -Wpedantic -Werror)

each_header_stands_alone_in_c_and_cxx() {
    local header
    for header in "$headers"/*.h; do
        echo "#include <tidepool/${header##*/}>" >one.c
        sed -nE 's/^#define (TIDE_[A-Z_]+_OPTIONS)_INIT.*/\L\1 \1_value\E = \1_INIT;/p' \
            "$header" >>one.c
        cc -std=c11 "${cflags[@]}" -Wconversion -fsyntax-only one.c
        c++ -x c++ -std=c++11 "${cflags[@]}" -fsyntax-only one.c
    done
    expect_equal "$(grep -rlE '_Atomic|urcu|config\.h' "$headers")" ''
}

the_umbrella_header_has_every_other() {
    echo '#include <tidepool/tidepool.h>' >all.c
    expect_equal "$(cc "${cflags[@]}" -M all.c | grep -oP 'tidepool/\K[a-z_]+\.h' | sort -u)" \
        "$(find "$headers" -name '*.h' -printf '%f\n' | sort)"
}

the_manual_is_installed() {
    test -s "$manual/man3/tidepool.3"
    [[ ! -e $tidepool ]] || test -s "$manual/man1/tidepool.1"
}

the_shared_library_exports_its_api_alone_and_versioned() {
    declared_functions "$headers"/*.h |
        sed 's/^tide_scan_begin_in_place$/&@@TIDEPOOL_0.2/; t; s/$/@@TIDEPOOL_0.1/' | sort >declared
    nm -D --defined-only "$libdir/libtidepool.so" | awk '$2 != "A" { print $3 }' | sort >exported
    diff declared exported
}

the_static_library_claims_no_names_but_its_own() {
    nm -g --defined-only "$libdir/libtidepool.a" | awk 'NF == 3 { print $3 }' >defined
    grep -qx tide_buf_get defined
    expect_equal "$(grep -vE '^(tide|tp)_' defined)" ''
}

build_and_run_programs() {
    cc "${cflags[@]}" "$source_dir/docs/examples/hello_pool.c" "$@" -o hello
    c++ "${cflags[@]}" "$source_dir/tests/install/user.cpp" "$@" -o user
    expect_equal "$(./hello)" 'run 1'
    expect_equal "$(./user)" "$version"
}

c_and_cxx_programs_link_the_shared_library() {
    local libs
    read -ra libs < <(pkg-config --libs tidepool)
    LD_LIBRARY_PATH=$libdir build_and_run_programs "${libs[@]}"
    [[ $(readelf -d hello) == *'[libtidepool.so.0]'* ]]
}

c_and_cxx_programs_link_the_static_library() {
    local libs
    read -ra libs < <(pkg-config --static --libs tidepool)
    build_and_run_programs "${libs[@]/#-ltidepool/-l:libtidepool.a}"
    [[ $(readelf -d hello) != *libtidepool* ]]
}

a_host_may_unload_the_library() {
    cc "${cflags[@]}" -Wno-pedantic "$source_dir/tests/install/unloading_host.c" -pthread -ldl -o host
    ./host "$libdir/libtidepool.so"
}

the_command_fails_over_and_tunes() {
    expect_equal "$("$tidepool" --version)" "tidepool $version"
    [[ $("$tidepool" failover --quick --no-sync --json) == *'"subject": "scan"'* ]]
    [[ $("$tidepool" tune --quick --json) == *'"recommended_divisor"'* ]]
}

# This compiles an extension from sources that the command carries.
the_command_times_postgres() {
    [[ $("$tidepool" bench access --quick --json --postgres "$TIDEPOOL_POSTGRES") == \
        *'"subject": "postgres"'* ]]
}

# run_if_present FILE TEST...
run_if_present() {
    local name
    for name in "${@:2}"; do
        if [[ -e $1 ]]; then run_test "$name"; else skip_test "$name" "needs ${1##*/}"; fi
    done
}

run_test each_header_stands_alone_in_c_and_cxx
run_test the_umbrella_header_has_every_other
run_test the_manual_is_installed
run_if_present "$libdir/libtidepool.so" the_shared_library_exports_its_api_alone_and_versioned \
    c_and_cxx_programs_link_the_shared_library a_host_may_unload_the_library
run_if_present "$libdir/libtidepool.a" the_static_library_claims_no_names_but_its_own \
    c_and_cxx_programs_link_the_static_library
if [[ -e $headers/store.h ]]; then
    run_test the_command_fails_over_and_tunes
    run_if_present "${TIDEPOOL_POSTGRES:-/PostgreSQL 18}" the_command_times_postgres
fi
end_tests
