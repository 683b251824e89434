/* Compiles the suites' extensions against whichever server they are to run in. */
#include "bench/harness/pg_internal.h"

#include <sys/stat.h>
#include <unistd.h>

const char *embedded_text(const char *path)
{
    for (const struct embedded_file *file = embedded_files; file->path; file++)
        if (strcmp(file->path, path) == 0)
            return file->text;
    die("this build does not carry %s", path);
}

static void write_source(const char *root, const char *name, const char *text)
{
    char *path = format_text("%s/%s", root, name);
    for (char *slash = path + strlen(root); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0700) != 0 && errno != EEXIST)
            die("cannot make %s: %m", path);
        *slash = '/';
    }
    write_file(path, text, strlen(text));
}

static const char *unpack_sources(void)
{
    const char *root = scratch_file("sources");
    if (access(root, F_OK) == 0)
        return root;
    for (const struct embedded_file *file = embedded_files; file->path; file++)
        write_source(root, file->path, file->text);
    /* Some packages of PostgreSQL want this header, which glibc has dropped. */
    write_source(root, "xlocale.h", "#include <locale.h>\n");
    return root;
}

static const char *include_folder(const struct postgres *postgres, const char *which)
{
    const char *pg_config = format_text("%s/pg_config", postgres->bindir);
    if (access(pg_config, X_OK) != 0)
        die("timing PostgreSQL's own routines needs its pg_config and server headers, and %s has "
            "no pg_config",
            postgres->bindir);
    return RUN(pg_config, which);
}

static void compile(const struct postgres *postgres, const char *source, const char *library)
{
    progress("compiling an extension for PostgreSQL %s", postgres->version);
    const char *root = unpack_sources();
    const char *headers = include_folder(postgres, "--includedir-server");
    if (access(format_text("%s/postgres.h", headers), R_OK) != 0)
        die("timing PostgreSQL's own routines needs its server headers, which are not in %s; "
            "Debian has them in postgresql-server-dev-%d",
            headers, postgres->major);

    struct words line = {0};
    char *compiler = format_text("%s", getenv("CC") ? getenv("CC") : "");
    for (char *word; (word = strsep(&compiler, " "));)
        if (*word)
            words_add(&line, word);
    if (!line.count)
        words_add(&line, "cc");
    words_add_all(&line, WORDS("-O2", "-g", "-shared", "-fPIC", "-fno-plt", "-fno-strict-aliasing",
                               "-fwrapv", "-D_GNU_SOURCE", "-Werror=implicit-function-declaration",
                               "-I", root, "-isystem", headers, "-idirafter",
                               include_folder(postgres, "--includedir"), "-o", library,
                               source[0] == '/' ? source : format_text("%s/%s", root, source)));
    process_run((struct program){.arguments = line.items});
    pg_hand_over(library);
}

static const char *library_for(const struct postgres *postgres, const char *source)
{
    static struct words built;
    const char *key = format_text("%s\n%s", postgres->bindir, source);
    const char *library = scratch_file("extension-%zu.so", words_intern(&built, key));
    if (access(library, F_OK) != 0)
        compile(postgres, source, library);
    return library;
}

void pg_load_extension(struct pg_session *session, const char *source,
                       const char *const *signatures)
{
    const char *library = quote_text(library_for(session->cluster->postgres, source));
    for (; *signatures; signatures++)
        pg_query(session, "create or replace function %s as %s language c strict", *signatures,
                 library);
}
