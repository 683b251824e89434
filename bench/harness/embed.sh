#!/bin/sh
# embed.sh SOURCE_DIR FILE...: prints C that carries the files' text. See pg_internal.h.
set -eu
cd "$1"
shift
echo '#include "bench/harness/pg_internal.h"'
echo 'const struct embedded_file embedded_files[] = {'
for file; do
    printf '{"%s", ""\n' "$file"
    sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' "$file"
    echo '},'
done
echo '{0}};'
