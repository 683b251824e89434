/* fuzzer --target=NAME [--write-seeds=FOLDER] [libFuzzer's arguments]
 *
 * Without a target, it lists them. To write seeds it needs a scratch folder in $TMPDIR. */
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t bytes, size_t capacity);

static const struct fuzz_target *target;

void test_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: %s\n", file, line, vformat_text(format, arguments));
    va_end(arguments);
    abort();
}

/* libFuzzer passes over arguments that start with two dashes. */
static const char *value_of(char **arguments, const char *prefix)
{
    for (; *arguments; arguments++) {
        if (strncmp(*arguments, prefix, strlen(prefix)) == 0)
            return *arguments + strlen(prefix);
    }
    return NULL;
}

static void write_seeds(const char *folder)
{
    struct seeds seeds = {.scratch = getenv("TMPDIR")};
    EXPECT(seeds.scratch);
    target->make_seeds(&seeds);
    for (size_t i = 0; i < seeds.count; i++)
        write_file(format_text("%s/seed-%zu", folder, i), seeds.items[i].data,
                   seeds.items[i].bytes);
    free_seeds(&seeds);
}

int LLVMFuzzerInitialize(const int *count, char ***arguments)
{
    (void)count;
    const char *name = value_of(*arguments, "--target=");
    for (size_t i = 0; i < FUZZ_TARGET_COUNT; i++) {
        if (!name)
            puts(fuzz_targets[i]->name);
        else if (strcmp(name, fuzz_targets[i]->name) == 0)
            target = fuzz_targets[i];
    }
    if (name && !target)
        die_usage("there is no fuzz target named %s", name);
    const char *folder = value_of(*arguments, "--write-seeds=");
    if (target && folder)
        write_seeds(folder);
    if (!target || folder)
        exit(0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    (void)fuzz_run(target, data, bytes);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t bytes, size_t capacity, unsigned seed)
{
    return fuzz_mutate(target, &(struct random){seed}, LLVMFuzzerMutate, data, bytes, capacity);
}
