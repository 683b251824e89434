#!/usr/bin/env bash
# The manual keeps in step with the code.
# shellcheck source=tests/support/tap.sh
. "$(dirname "$0")/../support/tap.sh"

tidepool=$build_dir/tidepool
pages=("$source_dir/README.md" "$source_dir"/docs/*.md)
headers=("$source_dir"/include/tidepool/*.h)
fence='```'

the_readme_quotes_the_short_example() {
    sed -n "/^${fence}c/,/^$fence\$/{/^$fence/!p}" "$source_dir/README.md" |
        diff - "$source_dir/docs/examples/hello_pool.c"
}

the_readme_lists_every_page() {
    local page
    for page in "${pages[@]:1}"; do
        grep -qF "(docs/${page##*/})" "${pages[0]}" || echo "${page##*/}"
    done >unlisted
    expect_equal "$(cat unlisted)" ''
}

anchors_of() {
    sed -nE '/^#+ /{s/^#+ //; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\L&/p}' "$1"
}

every_link_leads_somewhere() {
    local page file anchor target
    grep -oP '\]\((?!https?:)\K[^)]+' "${pages[@]}" >links
    while IFS=':#' read -r page file anchor; do
        target=${page%/*}/${file:-${page##*/}}
        [[ -e $target ]] && { [[ ! $anchor ]] || grep -qxF -- "$anchor" <(anchors_of "$target"); } ||
            echo "${page##*/}: $file#$anchor"
    done <links >broken
    expect_equal "$(cat broken)" ''
}

every_name_of_ours_is_in_a_header() {
    local pattern='\b(tide|TIDE)_\w*[[:alnum:]]\b'
    grep -ohE "$pattern" "${headers[@]}" | sort -u >known
    grep -ohE "$pattern" "${pages[@]}" "$source_dir"/docs/man/* | sort -u >used
    expect_equal "$(comm -13 known used)" ''
}

# An excerpt becomes a function's body, after any functions that it defines. "..." is left out.
every_excerpt_of_c_compiles() {
    awk -v fence="$fence" '
        $0 == fence "c" { is_inside = 1; body = ""; out = "excerpt" ++count ".c"; next }
        !is_inside || /^ *\.\.\.$/ { next }
        $0 == fence { print "void excerpt(void) {\n" body "}" >out; is_inside = 0; next }
        { line = "#line " FNR " \"" FILENAME "\"\n" $0 }
        /^(static .*\(|int main\()/ { is_in_function = 1 }
        is_in_function || /^#/ { print line >out; is_in_function = is_in_function && !/^}/; next }
        { body = body line "\n" }' "${pages[@]}"
    cc -std=gnu17 -fsyntax-only -Wall -Wno-unused -Werror -I"$source_dir/include" -I"$source_dir" \
        -include tests/tree/example_context.h excerpt*.c
}

commands() {
    "$tidepool" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p'
}

options_of() {
    "$tidepool" "$1" --help | grep -oP '^( {6}|  -., )\K--[a-z-]+' | sort -u
}

every_command_line_uses_options_that_exist() {
    local command line
    for command in $(commands); do
        options_of "$command" >options
        grep -ohP "\btidepool $command\b[^\`|#]*" "${pages[@]}" >lines
        while read -r line; do
            expect_equal "$line: $(grep -oP ' \K--[a-z-]+' <<<"$line" | grep -vxFf options)" "$line: "
        done <lines
    done
}

# The options under those of the man page's subheadings that name a command, or "All commands".
options_in_man_page() {
    sed 's/\\-/-/g' "$source_dir/docs/man/tidepool.1" | awk -v name="[ \"]$1([ ,\"]|$)" '
        /^\.S[HS]/ { applies = $0 ~ name || /All commands/ }
        applies && previous == ".TP" && match($0, /--[a-z-]+/) { print substr($0, RSTART, RLENGTH) }
        { previous = $0 }' | sort -u
}

the_commands_man_page_has_each_option_and_suite() {
    local command suite
    for command in $(commands); do
        diff <(options_of "$command") <(options_in_man_page "$command") ||
            expect_equal "the man page's options for $command" "those of its --help"
    done
    "$tidepool" bench --help | sed -n '/^Suites:/,/^$/s/^  \([a-z]*\) .*/\1/p' | grep . >suites
    while read -r suite; do
        grep -qx ".B $suite" "$source_dir/docs/man/tidepool.1" || expect_equal '' ".B $suite"
    done <suites
}

the_librarys_man_page_has_each_function() {
    declared_functions "${headers[@]}" >declared
    expect_equal "$(grep -vxFf <(grep -oE 'tide_\w+' "$source_dir/docs/man/tidepool.3") declared)" ''
}

the_man_pages_are_well_formed() {
    expect_equal "$(groff -man -Tutf8 -ww -z "$source_dir"/docs/man/* 2>&1)" ''
}

run_test the_readme_quotes_the_short_example
run_test the_readme_lists_every_page
run_test every_link_leads_somewhere
run_test every_name_of_ours_is_in_a_header
run_test every_excerpt_of_c_compiles
run_test every_command_line_uses_options_that_exist
run_test the_commands_man_page_has_each_option_and_suite
run_test the_librarys_man_page_has_each_function
if [[ $(command -v groff) ]]; then
    run_test the_man_pages_are_well_formed
else
    skip_test the_man_pages_are_well_formed 'needs groff'
fi
end_tests
