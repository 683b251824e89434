#!/usr/bin/env bash
# The library as its users meet it: installed, and found through pkg-config.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

root=$scratch/root
MAKEFLAGS='' make -s -C "$build_dir" install DESTDIR="$root" >"$scratch/install.log" 2>&1 ||
    sed 's/^/# /' "$scratch/install.log"
package=$(find "$root" -name tidepool.pc)
headers=$(find "$root" -name pool.h -printf %h)
library=$(find "$root" -name libtidepool.so)
export PKG_CONFIG_PATH=${package%/*} PKG_CONFIG_SYSROOT_DIR=$root
read -ra cflags < <(pkg-config --cflags tidepool)
read -ra libs < <(pkg-config --libs tidepool)
cflags+=(-Wall -Wextra -Wpedantic -Werror)

each_header_stands_alone_in_c_and_cxx() {
    local header count=0
    for header in "$headers"/*.h; do
        echo "#include <tidepool/${header##*/}>" >one.c
        sed -nE 's/^#define (TIDE_[A-Z_]+_OPTIONS)_INIT.*/\L\1 \1_value\E = \1_INIT;/p' \
            "$header" >>one.c
        cc -std=c11 "${cflags[@]}" -Wconversion -fsyntax-only one.c
        c++ -x c++ -std=c++11 "${cflags[@]}" -fsyntax-only one.c
        count=$((count + 1))
    done
    ((count >= 4))
    expect_equal "$(grep -rlE '_Atomic|urcu|config\.h' "$headers")" ''
}

the_umbrella_header_has_every_other() {
    echo '#include <tidepool/tidepool.h>' >all.c
    expect_equal "$(cc "${cflags[@]}" -MM all.c | grep -oE '[a-z_]+\.h' | sort -u)" \
        "$(find "$headers" -name '*.h' -printf '%f\n' | sort)"
}

the_library_exports_only_its_api() {
    nm -D --defined-only "$library" | awk '$2 != "A" { sub(/@.*/, ""); print $3 }' | sort >exported
    grep -qx tide_buf_get exported
    grep -rohE '\btide_[a-z0-9_]+\(' "$headers" | tr -d '(' | sort -u >named
    expect_equal "$(comm -23 exported named)" ''
}

a_program_builds_against_the_installed_library() {
    cc "${cflags[@]}" "$source_dir/docs/examples/hello_pool.c" "${libs[@]}" -o hello
    expect_equal "$(LD_LIBRARY_PATH=${library%/*} ./hello)" 'run 1'
}

a_host_may_unload_the_library() {
    cc "${cflags[@]}" -Wno-pedantic "$source_dir/tests/pool/unloading_host.c" -pthread -ldl -o host
    ./host "$library"
}

run_test each_header_stands_alone_in_c_and_cxx
run_test the_umbrella_header_has_every_other
for name in the_library_exports_only_its_api a_program_builds_against_the_installed_library \
    a_host_may_unload_the_library; do
    if [[ $library ]]; then run_test "$name"; else skip_test "$name" 'needs a shared library'; fi
done
end_tests
