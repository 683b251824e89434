#!/usr/bin/env bash
# make-fixtures.sh TIDEPOOL BINDIR
# Remakes tests/replay/fixtures, which keep replay tested where PostgreSQL is absent. Each is a
# crash of PostgreSQL 18 and its own recovery, less what the log leaves alone.
set -euo pipefail
[ $# -eq 2 ] || { echo "usage: $0 TIDEPOOL BINDIR" >&2; exit 2; }
tidepool=$1 bindir=$2
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export LC_ALL=C

# Zeroes the pages that a file has alike on both sides.
blank_unchanged_pages() {
    local block side
    for ((block = 0; block < $(stat -c %s "recovered/$1") / 8192; block++)); do
        cmp -s -i $((block * 8192)) -n 8192 {crashed,recovered}/"$1" || continue
        for side in crashed recovered; do
            dd if=/dev/zero of="$side/$1" bs=8192 seek=$block count=1 conv=notrunc status=none
        done
    done
}

# The main forks of the relations that differ between the sides.
changed_relations() {
    local file
    for file in {crashed,recovered}/{base/*,global}/[0-9]*; do
        file=${file#*/}
        cmp -s {crashed,recovered}/"$file" || echo "${file%%_*}"
    done | sort -u
}

needed_files() {
    local first file main
    printf '%s\n' crashed/{PG_VERSION,global/pg_control} {crashed,recovered}/pg_xact
    first=$("$bindir/pg_controldata" crashed | sed -n 's/.*REDO WAL file: *//p')
    for file in crashed/pg_wal/0*; do
        # Segments that wait to be reused still start with an older address than their name's.
        [[ ${file##*/} < $first ]] || (($(od -An -td8 -j8 -N8 "$file") >> 20 != 0x${file: -8})) ||
            echo "$file"
    done
    for main in $(changed_relations); do
        [ ! -e "recovered/$main" ] || blank_unchanged_pages "$main"
        for file in {crashed,recovered}/"$main"{,_fsm,_vm,_init}; do
            [ ! -e "$file" ] || echo "$file"
        done
    done
}

make_fixture() {
    local name=$1
    shift
    "$tidepool" bench replay --postgres "$bindir" --workload "$here/workloads/$name.sql" --quick \
        --no-sync --keep "$work/$name" --initdb-option=--wal-segsize=1 \
        --pg-set max_prepared_transactions=2 "$@" >/dev/null
    (cd "$work/$name" && needed_files >list)
    tar --create --directory "$work/$name" --files-from "$work/$name/list" --owner 0 --group 0 \
        --numeric-owner --mtime @0 | xz --lzma2=preset=9e,lc=1,lp=3,pb=3 >"$here/fixtures/$name.tar.xz"
}

make_fixture heap --pg-set wal_level=logical
make_fixture btree --pg-set full_page_writes=off --initdb-option=--no-data-checksums
make_fixture files
