#include "tests/support/sim_node.h"

#include "base/macros.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define SECTOR_BYTES ((uint64_t)512)
#define CHUNK_BYTES  ((uint64_t)4096)

struct chunk {
    uint64_t index;
    char *data;
};

struct named_node {
    char *name;
    struct sim_node *node;
};

/* One state of a node. A file's absent chunks, and its bytes past the end, are zeros. */
struct image {
    uint64_t bytes;
    struct chunk *chunks; /* By index. */
    size_t chunk_count, chunk_capacity;
    void *entries; /* A tsearch() tree of struct named_node. */
};

struct change {
    STAILQ_ENTRY(change) link;
    enum {
        CHANGE_WRITE,
        CHANGE_RESIZE,
        CHANGE_RELINK,
    } kind;
    uint64_t offset, bytes; /* A write covers whole sectors, as far as the file went. */
    char *old_name, *new_name;
    struct sim_node *child;
    char data[];
};

struct sim_node {
    bool is_directory;
    size_t references;
    int links; /* Visible names. */
    struct image visible, durable;
    STAILQ_HEAD(, change) unsynced;
};

static void *end_allocation(void *memory)
{
    test_is_allocating = false;
    EXPECT(memory);
    return memory;
}

#define MUST_ALLOCATE(call) (test_is_allocating = true, end_allocation(call))

void *sim_allocate(size_t bytes)
{
    return MUST_ALLOCATE(calloc(1, bytes));
}

char *sim_copy_text(const char *text)
{
    return text ? memcpy(sim_allocate(strlen(text) + 1), text, strlen(text) + 1) : NULL;
}

/* ---- Images of files ---- */

static size_t first_chunk_from(const struct image *image, uint64_t index)
{
    size_t low = 0, high = image->chunk_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (image->chunks[middle].index < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static char *find_chunk(const struct image *image, uint64_t index)
{
    size_t at = first_chunk_from(image, index);
    return at < image->chunk_count && image->chunks[at].index == index ? image->chunks[at].data
                                                                       : NULL;
}

static char *add_chunk(struct image *image, uint64_t index)
{
    if (image->chunk_count == image->chunk_capacity) {
        image->chunk_capacity = 2 * image->chunk_capacity + 8;
        image->chunks = MUST_ALLOCATE(
            reallocarray(image->chunks, image->chunk_capacity, sizeof *image->chunks));
    }
    size_t at = first_chunk_from(image, index);
    struct chunk *chunk = &image->chunks[at];
    memmove(chunk + 1, chunk, (image->chunk_count++ - at) * sizeof *chunk);
    *chunk = (struct chunk){index, sim_allocate(CHUNK_BYTES)};
    return chunk->data;
}

static void image_read(const struct image *image, uint64_t offset, char *out, size_t bytes)
{
    for (size_t piece; bytes; offset += piece, out += piece, bytes -= piece) {
        piece = MIN(bytes, CHUNK_BYTES - offset % CHUNK_BYTES);
        const char *chunk = find_chunk(image, offset / CHUNK_BYTES);
        if (chunk)
            memcpy(out, chunk + offset % CHUNK_BYTES, piece);
        else
            memset(out, 0, piece);
    }
}

static void image_write(struct image *image, uint64_t offset, const char *data, size_t bytes)
{
    static const char zeros[CHUNK_BYTES];
    image->bytes = MAX(image->bytes, offset + bytes);
    for (size_t piece; bytes; offset += piece, data += piece, bytes -= piece) {
        piece = MIN(bytes, CHUNK_BYTES - offset % CHUNK_BYTES);
        char *chunk = find_chunk(image, offset / CHUNK_BYTES);
        if (!chunk && memcmp(data, zeros, piece) != 0)
            chunk = add_chunk(image, offset / CHUNK_BYTES);
        if (chunk)
            memcpy(chunk + offset % CHUNK_BYTES, data, piece);
    }
}

static void image_resize(struct image *image, uint64_t bytes)
{
    size_t kept = first_chunk_from(image, howmany(bytes, CHUNK_BYTES));
    while (image->chunk_count > kept)
        free(image->chunks[--image->chunk_count].data);
    char *last = find_chunk(image, bytes / CHUNK_BYTES);
    if (last)
        memset(last + bytes % CHUNK_BYTES, 0, CHUNK_BYTES - bytes % CHUNK_BYTES);
    image->bytes = bytes;
}

/* ---- Images of directories ---- */

static int compare_entries(const void *left, const void *right)
{
    return strcmp(((const struct named_node *)left)->name,
                  ((const struct named_node *)right)->name);
}

static struct named_node *find_entry(const struct image *image, const char *name)
{
    struct named_node **found =
        tfind(&(struct named_node){(char *)name, NULL}, &image->entries, compare_entries);
    return found ? *found : NULL;
}

static void free_entry(void *pointer)
{
    struct named_node *entry = pointer;
    sim_node_release(entry->node);
    free(entry->name);
    free(entry);
}

/* Without a node, removes the name. */
static void image_link(struct image *image, const char *name, struct sim_node *node)
{
    struct named_node *entry = find_entry(image, name);
    if (entry) {
        tdelete(entry, &image->entries, compare_entries);
        free_entry(entry);
    }
    if (node) {
        entry = sim_allocate(sizeof *entry);
        *entry = (struct named_node){sim_copy_text(name), sim_node_hold(node)};
        MUST_ALLOCATE(tsearch(entry, &image->entries, compare_entries));
    }
}

struct walk {
    void (*visit)(void *argument, const struct named_node *entry);
    void *argument;
};

static void walk_step(const void *tree_node, VISIT order, void *pointer)
{
    const struct walk *walk = pointer;
    if (order == postorder || order == leaf)
        walk->visit(walk->argument, *(struct named_node *const *)tree_node);
}

static void for_each_entry(const struct image *image, struct walk walk)
{
    twalk_r(image->entries, walk_step, &walk);
}

static void image_clear(struct image *image)
{
    image_resize(image, 0);
    free(image->chunks);
    tdestroy(image->entries, free_entry);
    *image = (struct image){0};
}

/* ---- Changes ---- */

static struct change *add_change(struct sim_node *node, const struct change *values,
                                 size_t data_bytes)
{
    struct change *change = sim_allocate(sizeof *change + data_bytes);
    *change = *values;
    STAILQ_INSERT_TAIL(&node->unsynced, change, link);
    return change;
}

static void apply_change(struct image *image, const struct change *change)
{
    if (change->kind == CHANGE_WRITE)
        image_write(image, change->offset, change->data, change->bytes);
    if (change->kind == CHANGE_RESIZE)
        image_resize(image, change->bytes);
    if (change->old_name)
        image_link(image, change->old_name, NULL);
    if (change->new_name)
        image_link(image, change->new_name, change->child);
}

/* Some sectors land, and the file may or may not have grown to take them all. */
static void tear_write(struct image *image, const struct change *write, struct random *random)
{
    for (uint64_t at = 0; at < write->bytes; at += SECTOR_BYTES)
        if (random_below(random, 2))
            image_write(image, write->offset + at, write->data + at,
                        MIN(SECTOR_BYTES, write->bytes - at));
    if (random_below(random, 2))
        image->bytes = MAX(image->bytes, write->offset + write->bytes);
}

static void forget_changes(struct sim_node *node)
{
    for (struct change *change = STAILQ_FIRST(&node->unsynced), *next; change; change = next) {
        next = STAILQ_NEXT(change, link);
        if (change->child)
            sim_node_release(change->child);
        free(change->old_name);
        free(change->new_name);
        free(change);
    }
    STAILQ_INIT(&node->unsynced);
}

/* ---- Nodes ---- */

struct sim_node *sim_node_create(bool is_directory)
{
    struct sim_node *node = sim_allocate(sizeof *node);
    node->is_directory = is_directory;
    STAILQ_INIT(&node->unsynced);
    return sim_node_hold(node);
}

struct sim_node *sim_node_hold(struct sim_node *node)
{
    node->references++;
    return node;
}

void sim_node_release(struct sim_node *node)
{
    if (--node->references)
        return;
    forget_changes(node);
    image_clear(&node->visible);
    image_clear(&node->durable);
    free(node);
}

bool sim_node_is_directory(const struct sim_node *node)
{
    return node->is_directory;
}

bool sim_node_is_linked(const struct sim_node *node)
{
    return node->links > 0;
}

uint64_t sim_node_bytes(const struct sim_node *file)
{
    return file->visible.bytes;
}

size_t sim_node_read(struct sim_node *file, uint64_t offset, void *out, size_t bytes)
{
    bytes = offset < file->visible.bytes ? MIN(bytes, file->visible.bytes - offset) : 0;
    image_read(&file->visible, offset, out, bytes);
    return bytes;
}

void sim_node_write(struct sim_node *file, uint64_t offset, const void *data, size_t bytes)
{
    if (!bytes)
        return;
    image_write(&file->visible, offset, data, bytes);
    uint64_t start = offset - offset % SECTOR_BYTES;
    uint64_t span = MIN(roundup(offset + bytes, SECTOR_BYTES), file->visible.bytes) - start;
    struct change write = {.kind = CHANGE_WRITE, .offset = start, .bytes = span};
    image_read(&file->visible, start, add_change(file, &write, span)->data, span);
}

void sim_node_resize(struct sim_node *file, uint64_t bytes)
{
    struct change resize = {.kind = CHANGE_RESIZE, .bytes = bytes};
    apply_change(&file->visible, add_change(file, &resize, 0));
}

struct sim_node *sim_node_find(struct sim_node *directory, const char *name)
{
    struct named_node *entry = name ? find_entry(&directory->visible, name) : NULL;
    return entry ? entry->node : NULL;
}

void sim_node_relink(struct sim_node *directory, const char *old_name, const char *new_name,
                     struct sim_node *child)
{
    struct sim_node *unlinked[] = {sim_node_find(directory, old_name),
                                   sim_node_find(directory, new_name)};
    for (size_t i = 0; i < LENGTH_OF(unlinked); i++)
        if (unlinked[i])
            unlinked[i]->links--;
    if (child)
        sim_node_hold(child)->links++;
    struct change relink = {.kind = CHANGE_RELINK,
                            .old_name = sim_copy_text(old_name),
                            .new_name = sim_copy_text(new_name),
                            .child = child};
    apply_change(&directory->visible, add_change(directory, &relink, 0));
}

static void count_entry(void *count, const struct named_node *entry)
{
    (void)entry;
    ++*(size_t *)count;
}

static void list_entry(void *pointer, const struct named_node *entry)
{
    struct sim_listing *listing = pointer;
    listing->entries[listing->count++] =
        (struct sim_listed){sim_copy_text(entry->name), entry->node->is_directory};
}

struct sim_listing sim_node_list(struct sim_node *directory)
{
    size_t count = 0;
    for_each_entry(&directory->visible, (struct walk){count_entry, &count});
    struct sim_listing listing = {0, sim_allocate((count + 1) * sizeof *listing.entries)};
    for_each_entry(&directory->visible, (struct walk){list_entry, &listing});
    return listing;
}

void sim_listing_free(struct sim_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i].name);
    free(listing->entries);
}

void sim_node_sync(struct sim_node *node)
{
    for (struct change *at = STAILQ_FIRST(&node->unsynced); at; at = STAILQ_NEXT(at, link))
        apply_change(&node->durable, at);
    forget_changes(node);
}

void sim_node_fail_sync(struct sim_node *node)
{
    if (node->is_directory)
        return;
    forget_changes(node);
    sim_node_resize(node, node->visible.bytes);
}

/* A node often keeps all its changes or none, which is what exposes a missing order between two
 * files. Coin tosses alone would almost never give that. */
static void keep_some_changes(struct sim_node *node, struct random *random)
{
    enum {
        KEEP,
        LOSE,
        TEAR,
        FATES
    };
    uint32_t common_fate = random_below(random, 2 * FATES - 2);
    for (struct change *at = STAILQ_FIRST(&node->unsynced); at; at = STAILQ_NEXT(at, link)) {
        uint32_t fates = at->kind == CHANGE_WRITE ? FATES : TEAR;
        uint32_t fate = common_fate < TEAR ? common_fate : random_below(random, fates);
        if (fate == KEEP)
            apply_change(&node->durable, at);
        if (fate == TEAR)
            tear_write(&node->durable, at, random);
    }
}

static void restore_entry(void *image, const struct named_node *entry)
{
    image_link(image, entry->name, entry->node);
    entry->node->links = 1;
}

static void lose_power_below(void *random, const struct named_node *entry)
{
    sim_node_lose_power(entry->node, random);
}

void sim_node_lose_power(struct sim_node *node, struct random *random)
{
    if (random)
        keep_some_changes(node, random);
    forget_changes(node);

    const struct image *durable = &node->durable;
    image_clear(&node->visible);
    node->visible.bytes = durable->bytes;
    for (size_t i = 0; i < durable->chunk_count; i++)
        memcpy(add_chunk(&node->visible, durable->chunks[i].index), durable->chunks[i].data,
               CHUNK_BYTES);
    for_each_entry(durable, (struct walk){restore_entry, &node->visible});
    for_each_entry(durable, (struct walk){lose_power_below, random});
}
