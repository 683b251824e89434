/* The rivals that have no cache but the kernel's: plain memory, a mapped file, and pread(). */
#include "bench/pool/rival.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE_BYTES (2 * MIB)
#define UPDATE_LOCKS    1024

struct kernel_side {
    struct side side;
    const char *path; /* NULL for plain memory. */
    int file;
    char *mapping, *pages;
    size_t mapped_bytes;
    pthread_mutex_t update_locks[UPDATE_LOCKS]; /* An update by pread() and pwrite() needs one. */
};

WALK_INLINE uint64_t touch_mapped(void *pages, const uint32_t *blocks, uint32_t count,
                                  enum touch touch)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        void *page = (char *)pages + (size_t)blocks[i] * PAGE_BYTES;
        if (touch == TOUCH_UPDATE)
            __atomic_fetch_add(updates_of(page), 1, __ATOMIC_RELAXED);
        sum += touch_page(page, touch == TOUCH_UPDATE ? TOUCH_READ : touch);
    }
    return sum;
}

static struct outcome walk_mapped(struct side *side, struct walk walk)
{
    uint64_t start_ns = now_ns();
    return outcome_since(start_ns,
                         take_walk(walk, touch_mapped, ((struct kernel_side *)side)->pages));
}

static inline uint64_t touch_copied(void *side, const uint32_t *blocks, uint32_t count,
                                    enum touch touch)
{
    struct kernel_side *self = side;
    uint64_t sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        _Alignas(4096) char page[PAGE_BYTES];
        pthread_mutex_t *lock = &self->update_locks[blocks[i] % UPDATE_LOCKS];
        if (touch == TOUCH_UPDATE)
            pthread_mutex_lock(lock);
        off_t offset = (off_t)blocks[i] * PAGE_BYTES;
        if (pread(self->file, page, PAGE_BYTES, offset) != PAGE_BYTES)
            die("cannot read block %u of %s: %m", blocks[i], self->path);
        sum += touch_page(page, touch);
        if (touch == TOUCH_UPDATE) {
            if (pwrite(self->file, page, PAGE_BYTES, offset) != PAGE_BYTES)
                die("cannot write block %u of %s: %m", blocks[i], self->path);
            pthread_mutex_unlock(lock);
        }
    }
    return sum;
}

static struct outcome walk_copied(struct side *side, struct walk walk)
{
    uint64_t start_ns = now_ns();
    return outcome_since(start_ns, take_walk(walk, touch_copied, side));
}

static void close_side(struct side *side)
{
    struct kernel_side *self = (struct kernel_side *)side;
    if (self->mapping)
        munmap(self->mapping, self->mapped_bytes);
    if (self->path) {
        close(self->file);
        remove_tree(self->path);
    }
    free(self);
}

static struct kernel_side *new_side(void)
{
    struct kernel_side *self = allocate(1, sizeof *self);
    self->side = (struct side){.walk = walk_copied, .close = close_side};
    self->file = -1;
    for (size_t i = 0; i < UPDATE_LOCKS; i++)
        pthread_mutex_init(&self->update_locks[i], NULL);
    return self;
}

static void map_pages(struct kernel_side *self, size_t bytes, int flags)
{
    self->mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, self->file, 0);
    if (self->mapping == MAP_FAILED)
        die("cannot map %s: %m", format_size(bytes));
    madvise(self->mapping, bytes, MADV_HUGEPAGE);
    self->mapped_bytes = bytes;
    self->pages = self->mapping;
    self->side.walk = walk_mapped;
}

static struct side *open_memory(tide_pool_options options, uint32_t pages)
{
    (void)options;
    struct kernel_side *self = new_side();
    map_pages(self, (size_t)pages * PAGE_BYTES + 2 * HUGE_PAGE_BYTES, MAP_PRIVATE | MAP_ANONYMOUS);
    self->pages += -(uintptr_t)self->pages % HUGE_PAGE_BYTES;
    for (uint32_t block = 0; block < pages; block++)
        visit_word(self->pages + (size_t)block * PAGE_BYTES, block, VISIT_WRITE);
    return &self->side;
}

static struct side *open_pread(tide_pool_options options, uint32_t pages)
{
    struct kernel_side *self = new_side();
    self->path = write_rival_file(pages);
    self->file = open(self->path, O_RDWR | O_CLOEXEC | (options.direct_io ? O_DIRECT : 0));
    if (self->file < 0)
        die("cannot open %s: %m", self->path);
    return &self->side;
}

static struct side *open_mmap(tide_pool_options options, uint32_t pages)
{
    struct side *side = open_pread(options, pages);
    map_pages((struct kernel_side *)side, (size_t)pages * PAGE_BYTES, MAP_SHARED | MAP_POPULATE);
    return side;
}

const struct rival memory_rival = {.subject = "memory", .open = open_memory};
const struct rival mmap_rival = {.subject = "mmap", .open = open_mmap};
const struct rival pread_rival = {.subject = "pread", .open = open_pread, .has_direct_io = true};
