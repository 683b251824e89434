/* `bench access`: the cost of using a page that is in the pool. */
#include "bench/pool/rival.h"

#define PAGES_IN_A_RUN (bench.is_quick ? 50000U : 500000U)
#define MAX_SIZES      LENGTH_OF(page_counts.items)

static struct number_list page_counts;

static const struct cli_option options[] = {
    {"pages", "N,...", "Pages in use (default: 64,16384,524288)", parse_counts, &page_counts},
    {0},
};

/* One number of pages in one state of the pool. Each gives a row to both tables. */
struct access_case {
    struct walk walk;
    bool is_cycled;
    const char *names[2]; /* Singly, and in batches; NULL if not wanted. */
};

struct access_run {
    tide_pool_options options;
    struct table *tables[2];
    struct access_case cases[2 * MAX_SIZES]; /* The fresh ones, and then the cycled. */
    size_t case_count;
};

static struct cell *cell_for(const struct access_run *run, const struct access_case *item,
                             size_t table, const char *subject)
{
    struct cell *cell = bench_cell(run->tables[table], item->names[table], subject);
    cell_parameter(cell, "pages", item->walk.pages);
    cell_parameter(cell, "pool_bytes", (double)run->options.frames * PAGE_BYTES);
    return cell;
}

static void skip_case(const struct access_run *run, const struct access_case *item,
                      const char *subject, const char *reason)
{
    for (size_t table = 0; table < 2; table++)
        if (item->names[table])
            cell_skip(cell_for(run, item, table, subject), reason);
}

static void time_case(const struct access_run *run, const struct access_case *item,
                      struct side *side, enum touch touch)
{
    const char *subject = touch == TOUCH_PEEK ? PEEK_SUBJECT : side->subject;
    for (size_t table = 0; table < 2; table++) {
        if (!item->names[table])
            continue;
        struct cell *cell = cell_for(run, item, table, subject);
        struct walk walk = item->walk;
        walk.touch = touch;
        walk.width = table ? BATCH_PAGES : 1;
        walk.steps = PAGES_IN_A_RUN / walk.width;
        for (unsigned round = 0; round <= bench_runs(5); round++) {
            walk.seed = bench.seed + round;
            double ns =
                checked_ns(subject, item->names[table], side->walk(side, walk), walk_check(walk));
            if (round > 0) /* The first warms up. */
                cell_add(cell, ns / (walk.steps * walk.width));
        }
    }
}

/* A fresh pool gets the pages in order, as a scan brings them; a cycled one, at random. */
static void load_case(struct side *side, const struct access_case *item)
{
    uint32_t count = item->walk.pages;
    if (!item->is_cycled) {
        fill_relation(side, item->walk.relation, count, VISIT_WRITE);
        return;
    }
    uint64_t rng = bench.seed;
    struct page_ref *pages = random_pages(item->walk.relation, count, count, &rng);
    side->create(side, item->walk.relation, TIDE_FORK_MAIN, count);
    side->visit(side, pages, count, VISIT_WRITE);
    free(pages);
}

/* Reserves frames for the cycled cases, in order, as far as the pool allows. */
static uint32_t reserve_frames(const struct access_run *run, uint32_t *reserved)
{
    uint32_t count = 0, room = reservable_pages(run->options.frames);
    for (const struct access_case *item = run->cases; item < run->cases + run->case_count; item++) {
        if (item->is_cycled)
            reserved[count++] = reserve_pages(&room, item->walk.pages);
    }
    return count;
}

static void run_side(const struct access_run *run, size_t index)
{
    uint32_t reserved[MAX_SIZES] = {0};
    uint32_t cycled_count = reserve_frames(run, reserved), next_cycled = 0;
    struct side *side = NULL;
    bool is_filled = false;
    for (const struct access_case *item = run->cases; item < run->cases + run->case_count; item++) {
        uint32_t pages = item->walk.pages, placeholder = item->is_cycled ? next_cycled++ : 0;
        const char *shortage = POOL_TOO_SMALL;
        if (item->is_cycled ? reserved[placeholder]
                            : pages <= reservable_pages(run->options.frames))
            shortage = side ? NULL : side_shortage(index, run->options, run->options.frames);
        if (shortage) {
            skip_case(run, item, side_subject(index), shortage);
            continue;
        }
        side = side ? side : side_open(index, run->options, 1);
        if (item->is_cycled && !is_filled)
            fill_scattered(side, reserved, cycled_count, VISIT_WRITE);
        is_filled = item->is_cycled;
        if (item->is_cycled)
            side->discard(side, placeholder, true);

        load_case(side, item);
        time_case(run, item, side, TOUCH_READ);
        if (index == 0)
            time_case(run, item, side, TOUCH_PEEK);
        if (!item->is_cycled)
            side->discard(side, item->walk.relation, true);
    }
    if (side)
        side->close(side);
}

static void run_rival(const struct access_run *run, const struct access_case *item,
                      const struct rival *rival)
{
    const char *shortage = item->walk.pages > reservable_pages(run->options.frames)
                               ? POOL_TOO_SMALL
                               : rival_shortage(item->walk.pages);
    if (shortage) {
        skip_case(run, item, rival->subject, shortage);
        return;
    }
    progress("access: %s, %s", item->names[!item->names[0]], rival->subject);
    struct side *side = rival_open(rival, run->options, item->walk.pages);
    time_case(run, item, side, TOUCH_READ);
    side->close(side);
}

static void measure_own_memory(struct table *table, tide_pool_options pool)
{
    uint64_t page_bytes = pool.frames * PAGE_BYTES;
    const char *name = format_text("own memory, %s", format_size(page_bytes));
    if (!bench_wants(name))
        return;
    struct cell *cell = bench_cell(table, name, side_subject(0));
    cell_parameter(cell, "pool_bytes", (double)page_bytes);
    const char *shortage = side_shortage(0, pool, 0);
    if (shortage) {
        cell_skip(cell, shortage);
        return;
    }
    struct side *side = open_hollow_side(pool);
    fill_scattered(side, NULL, 0, VISIT_LOAD);
    cell_add(cell, 100 * (double)our_stats(side).metadata_bytes / (double)page_bytes);
    side->close(side);
}

static void add_cases(struct access_run *run, bool is_cycled, const char *suffix)
{
    for (size_t i = 0; i < page_counts.count; i++) {
        struct access_case *item = &run->cases[run->case_count];
        /* Relations up to MAX_SIZES are fill_scattered()'s. */
        *item = (struct access_case){.is_cycled = is_cycled,
                                     .walk.relation = (uint32_t)(MAX_SIZES + 1 + run->case_count),
                                     .walk.pages = (uint32_t)page_counts.items[i]};
        for (size_t table = 0; table < 2; table++) {
            const char *name =
                format_text("%s pages, %s, %s%s", format_count(item->walk.pages),
                            is_cycled ? "cycled" : "fresh", table ? "batched" : "singly", suffix);
            item->names[table] = bench_wants(name) ? name : NULL;
        }
        run->case_count += item->names[0] || item->names[1];
    }
}

static void run_pool(uint64_t pool_bytes, const char *suffix)
{
    const char *size = format_size(pool_bytes);
    struct access_run run = {
        .options = pool_options_for(pool_bytes),
        .tables = {bench_table("ns", "Get, read and release a random page, in a pool of %s", size),
                   bench_table("ns",
                               "The same for each page, choosing %d at a time, in a pool of %s",
                               BATCH_PAGES, size)},
    };
    table_note(
        run.tables[0],
        "Each choice depends on the last read. \"optimistic\" takes no latch, and \"memory\" "
        "is a plain array, the limit. A cycled pool is full, and gives the pages whatever "
        "frames came free.");
    add_cases(&run, false, suffix);
    size_t fresh_count = run.case_count;
    add_cases(&run, true, suffix);

    for (size_t index = 0; index < SIDE_COUNT; index++)
        run_side(&run, index);
    for (size_t i = 0; i < fresh_count; i++)
        for (const struct rival *const *rival = chosen_rivals(); *rival; rival++)
            run_rival(&run, &run.cases[i], *rival);
}

static int run_access(const char *const *operands)
{
    (void)operands;
    if (!page_counts.count)
        page_counts = bench.is_quick ? NUMBERS(64, 8192) : NUMBERS(64, 16384, 524288);
    struct number_list sizes = pool_sizes_or(NUMBERS(bench.is_quick ? 128 * MIB : 8 * GIB));
    for (size_t i = 0; i < sizes.count; i++)
        run_pool(sizes.items[i], pool_suffix(&sizes, i));

    struct table *table = bench_table("%", "A full pool's own memory, as a share of its pages");
    table_omit_from_plot(table);
    for (size_t i = 0; i < sizes.count; i++)
        measure_own_memory(table, pool_options_for(sizes.items[i]));
    return EXIT_SUCCESS;
}

SUITE(access, .summary = "Use a page that is in the pool", .options = {options, rival_options},
      .run = run_access)
