#!/usr/bin/env bash
# Each folder of src/ uses only those that come before it in docs/architecture.md.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

# shellcheck disable=SC2016 # The backquotes are Markdown's.
mapfile -t layers < <(sed -n '/^## Layers/,/^## /s/^| `\([a-z]*\)` .*/\1/p' \
    "$source_dir/docs/architecture.md")

# Prints "FILE: HEADER" for each header under src/ that these folders include.
internal_includes() (
    local file header
    cd "$source_dir" || exit
    grep -roP --include='*.[ch]' '^#\s*include "(src/|(\.\./)+)?\K[^"]+' "$@" |
        while IFS=: read -r file header; do
            [[ ! -f src/$header ]] || echo "$file: $header"
        done
)

# symbols LAYER OPTION: our names in a layer's objects, as nm picks them with that option.
symbols() {
    find "$build_dir/src/$1" -name '*.o' -exec nm -g "$2" {} + |
        awk '$NF ~ /^(tide|tp)_/ { print $NF }' | sort -u
}

the_architecture_page_lists_every_folder() {
    expect_equal "$(printf '%s\n' "${layers[@]}" | sort)" \
        "$(find "$source_dir/src" -mindepth 1 -maxdepth 1 -type d -not -name '.*' -printf '%f\n' |
            sort)"
}

a_layer_includes_none_that_come_after_it() {
    local layer allowed=
    for layer in "${layers[@]}"; do
        allowed+="|$layer"
        internal_includes "src/$layer" >includes
        test -s includes
        expect_equal "$(grep -vE ": (${allowed#|})/" includes)" ''
    done
}

# Public headers share types across layers, so only the objects show who calls whom.
a_layer_calls_none_that_come_after_it() {
    local layer
    for layer in "${layers[@]}"; do
        symbols "$layer" --defined-only >>defined
        expect_equal "$layer: $(symbols "$layer" --undefined-only | grep -vxFf defined)" "$layer: "
    done
    grep -qx tide_buf_get defined
}

# The exception runs our vacuum on PostgreSQL's own tables, which no public call does.
the_command_and_the_examples_use_only_public_headers() {
    expect_equal "$(internal_includes src/cli bench docs/examples |
        grep -v -e ': cli/' -e '^bench/table/oracle.c:')" ''
}

run_test the_architecture_page_lists_every_folder
run_test a_layer_includes_none_that_come_after_it
run_test a_layer_calls_none_that_come_after_it
run_test the_command_and_the_examples_use_only_public_headers
end_tests
