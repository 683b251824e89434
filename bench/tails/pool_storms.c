/* Gets of one relation, beside drops or checkpoints of others. */
#include "bench/pool/side.h"
#include "bench/tails/tails.h"

#define HOT_PAGES       1024
#define SMALL_RELATIONS 100
#define SMALL_BLOCKS    4

enum relation {
    HOT,  /* Stays in the pool. */
    COLD, /* Four times the pool. */
    LARGE,
    FIRST_SMALL,
};

struct pool_scene {
    struct scene scene;
    struct side *side;
    tide_rel *rel; /* The reader's. */
    uint32_t blocks;
};

static struct side *side_of(struct scene *scene)
{
    return ((struct pool_scene *)scene)->side;
}

static uint32_t blocks_in(const struct side *side, enum relation relation)
{
    return relation == HOT    ? MIN(HOT_PAGES, side->frames / 8)
           : relation == COLD ? 4 * side->frames
                              : side->frames / 4; /* Far past the threshold, so its drop scans. */
}

static void get_page(struct scene *scene, uint64_t *rng)
{
    const struct pool_scene *own = (struct pool_scene *)scene;
    uint32_t block = rng_below(rng, own->blocks);
    tide_buf buf;
    must(tide_buf_get(own->rel, TIDE_FORK_MAIN, block, TIDE_LATCH_SHARED, &buf));
    if (*word_of(buf.page) != first_word(block))
        die("block %u does not hold what was written to it", block);
    tide_buf_release(&buf);
}

/* The pages are clean, or the reader's misses would be timing their write-back. */
static void fill_and_drop(struct side *side, uint32_t first, uint32_t count, uint32_t blocks)
{
    for (uint32_t relation = first; relation < first + count; relation++)
        fill_relation(side, relation, blocks, VISIT_LOAD);
    for (uint32_t relation = first; relation < first + count; relation++)
        must(tide_rel_truncate(&(tide_tail){our_relation(side, relation), TIDE_FORK_MAIN, 0}, 1));
}

static void drop_small(struct scene *scene)
{
    fill_and_drop(side_of(scene), FIRST_SMALL, SMALL_RELATIONS, SMALL_BLOCKS);
}

static void drop_large(struct scene *scene)
{
    fill_and_drop(side_of(scene), LARGE, 1, blocks_in(side_of(scene), LARGE));
}

static void dirty_and_checkpoint(struct scene *scene)
{
    struct side *side = side_of(scene);
    fill_relation(side, LARGE, blocks_in(side, LARGE), VISIT_WRITE);
    side->checkpoint(side);
}

static const struct storm {
    const char *name;
    void (*disturb)(struct scene *scene);
} storms[] = {
    {"small drops", drop_small},
    {"large drops", drop_large},
    {"checkpoints", dirty_and_checkpoint},
};

static void time_storm(struct table *table, tide_pool_options pool, enum relation read,
                       const struct storm *storm)
{
    const char *name = format_text("%s, beside %s", read == HOT ? "hits" : "misses", storm->name);
    if (!can_time_tails(table, name, &pool))
        return;
    struct side *side = open_our_side(pool);
    uint32_t blocks = blocks_in(side, read);
    fill_relation(side, read, blocks, VISIT_WRITE);
    side->checkpoint(side);
    struct pool_scene own = {
        {.read = get_page, .disturb = storm->disturb}, side, our_relation(side, read), blocks};
    time_tails(table, name, &own.scene);
    side->close(side);
}

void time_pool_storms(struct table *table, uint64_t pool_bytes)
{
    for (enum relation read = HOT; read <= COLD; read++)
        for (size_t i = 0; i < LENGTH_OF(storms); i++)
            time_storm(table, pool_options_for(pool_bytes), read, &storms[i]);
}
