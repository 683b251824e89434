#include "bench/pool/rival.h"

#include <fcntl.h>
#include <unistd.h>

bool wants_rivals;

const struct cli_option rival_options[] = {
    {"rivals", NULL, "Also time Berkeley DB, mmap, pread and fio, where they apply", parse_flag,
     &wants_rivals},
    {0},
};

const struct rival *const *chosen_rivals(void)
{
    static const struct rival *const rivals[] = {
#ifdef HAVE_BERKELEY_DB
        &berkeley_rival,
#endif
        &pread_rival, &mmap_rival, &memory_rival, NULL};
    return wants_rivals ? rivals : &rivals[LENGTH_OF(rivals) - 2];
}

struct side *rival_open(const struct rival *rival, tide_pool_options options, uint32_t pages)
{
    struct side *side = rival->open(options, pages);
    side->subject = rival->subject;
    return side;
}

const char *write_rival_file(uint32_t pages)
{
    const char *path = scratch_unique("pages");
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    _Alignas(uint64_t) char page[PAGE_BYTES] = {0};
    for (uint32_t block = 0; block < pages; block++) {
        visit_word(page, block, VISIT_WRITE);
        if (file < 0 || write(file, page, PAGE_BYTES) != PAGE_BYTES)
            die("cannot write %s: %m", path);
    }
    if (!pool_settings.no_sync && fdatasync(file) != 0)
        die("cannot sync %s: %m", path);
    close(file);
    return path;
}

const char *rival_shortage(uint32_t pages)
{
    uint64_t bytes = (uint64_t)pages * PAGE_BYTES;
    return bench_shortage(2 * bytes, wants_rivals ? bytes : 0);
}
