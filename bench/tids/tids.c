/* `tidepool bench tids`: the dead-TID store, beside a sorted array and PostgreSQL's TidStore. */
#include "bench/harness/bench.h"
#include "bench/tids/workload.h"

#include <tidepool/tids.h>

#define FIRST_WITH_TID_STORE 17

static const struct shape {
    const char *name;
    uint32_t block_step, dead_slots;
} shapes[] = {
    {"1 dead a block", 1, 1},
    {"20 dead a block", 1, 20},
    {"10 dead in every 100th block", 100, 10},
};

/* One subject's figures for one run. Times are for all the work. */
struct outcome {
    double bytes, add_ns, lookup_ns[2]; /* In order, then at random. */
    uint64_t found;
};

struct inputs {
    struct workload workload;
    size_t dead_blocks;
    uint16_t *dead_offsets;
    size_t lookup_count;
    uint32_t *blocks[2];
    uint16_t *offsets[2];
};

static uint64_t block_count_option;

/* ---- Tidepool ---- */

typedef uint64_t look_up_all(const void *store, const uint32_t *blocks, const uint16_t *offsets,
                             size_t count);

static void time_lookups(const struct inputs *inputs, look_up_all *look_up, const void *store,
                         struct outcome *outcome)
{
    for (size_t order = 0; order < 2; order++) {
        uint64_t start = now_ns();
        outcome->found +=
            look_up(store, inputs->blocks[order], inputs->offsets[order], inputs->lookup_count);
        outcome->lookup_ns[order] = (double)(now_ns() - start);
    }
}

static uint64_t look_up_singly(const void *store, const uint32_t *blocks, const uint16_t *offsets,
                               size_t count)
{
    uint64_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += tide_tids_contains(store, blocks[i], offsets[i]);
    return found;
}

static uint64_t look_up_by_leaf(const void *store, const uint32_t *blocks, const uint16_t *offsets,
                                size_t count)
{
    uint64_t found = 0;
    bool is_dead[LEAF_ENTRIES];
    for (size_t i = 0; i < count; i += LEAF_ENTRIES)
        found += tide_tids_contains_many(store, blocks + i, offsets + i, LEAF_ENTRIES, is_dead);
    return found;
}

static struct outcome try_store(const struct inputs *inputs, look_up_all *look_up)
{
    const struct workload *workload = &inputs->workload;
    tide_tids *store;
    must(tide_tids_create(TIDE_TIDS_MAX_BUDGET, &store));
    uint64_t start = now_ns();
    for (size_t i = 0; i < inputs->dead_blocks; i++)
        must(tide_tids_add(store, (uint32_t)i * workload->block_step,
                           inputs->dead_offsets + i * workload->dead_slots, workload->dead_slots));
    struct outcome outcome = {(double)tide_tids_bytes(store), .add_ns = (double)(now_ns() - start)};
    time_lookups(inputs, look_up, store, &outcome);
    tide_tids_destroy(store);
    return outcome;
}

/* ---- The baseline, which PostgreSQL used up to version 16 ---- */

struct __attribute__((packed)) tid {
    uint32_t block;
    uint16_t offset;
};

struct sorted_array {
    struct tid *tids;
    size_t count;
};

static int compare_tids(const void *left_tid, const void *right_tid)
{
    const struct tid *left = left_tid;
    const struct tid *right = right_tid;
    int64_t difference =
        ((int64_t)left->block - right->block) * 65536 + left->offset - right->offset;
    return (difference > 0) - (difference < 0);
}

static uint64_t search_array(const void *store, const uint32_t *blocks, const uint16_t *offsets,
                             size_t count)
{
    const struct sorted_array *array = store;
    uint64_t found = 0;
    for (size_t i = 0; i < count; i++) {
        struct tid tid = {blocks[i], offsets[i]};
        found += bsearch(&tid, array->tids, array->count, sizeof tid, compare_tids) != NULL;
    }
    return found;
}

static struct outcome try_sorted_array(const struct inputs *inputs)
{
    const struct workload *workload = &inputs->workload;
    struct sorted_array array = {
        .tids = allocate(inputs->dead_blocks * workload->dead_slots, sizeof(struct tid))};
    uint64_t start = now_ns();
    for (uint32_t i = 0; i < inputs->dead_blocks; i++)
        for (uint32_t slot = 0; slot < workload->dead_slots; slot++, array.count++)
            array.tids[array.count] =
                (struct tid){i * workload->block_step, inputs->dead_offsets[array.count]};
    struct outcome outcome = {(double)(array.count * sizeof(struct tid)),
                              .add_ns = (double)(now_ns() - start)};
    time_lookups(inputs, search_array, &array, &outcome);
    free(array.tids);
    return outcome;
}

/* ---- PostgreSQL ---- */

/* NULL for a version that has no TidStore. */
static struct pg_session *start_peer(size_t index)
{
    if (bench.peers[index]->major < FIRST_WITH_TID_STORE)
        return NULL;
    struct pg_session *session =
        pg_single(pg_create(bench.peers[index], scratch_file("tids-peer-%zu", index), NULL));
    pg_load_extension(session, "bench/tids/tids_extension.c",
                      WORDS("tids_trial(int8, int, int, int, int) returns text"));
    return session;
}

static struct outcome try_peer(struct pg_session *session, const struct workload *workload)
{
    char *text = format_text(
        "%s", pg_query(session, "select tids_trial('%" PRId64 "', %u, %u, %u, %u)",
                       (int64_t)workload->seed, workload->block_count, workload->block_step,
                       workload->dead_slots, workload->leaf_count));
    struct outcome outcome;
    outcome.bytes = strtod(text, &text);
    outcome.add_ns = strtod(text, &text);
    outcome.lookup_ns[0] = strtod(text, &text);
    outcome.lookup_ns[1] = strtod(text, &text);
    outcome.found = strtoull(text, NULL, 10);
    return outcome;
}

/* ---- The suite ---- */

static struct inputs make_inputs(struct workload workload)
{
    struct inputs inputs = {
        .workload = workload,
        .dead_blocks = howmany((size_t)workload.block_count, workload.block_step),
        .lookup_count = (size_t)workload.leaf_count * LEAF_ENTRIES,
    };
    inputs.dead_offsets = allocate(inputs.dead_blocks * workload.dead_slots, sizeof(uint16_t));
    for (size_t i = 0; i < inputs.dead_blocks; i++)
        workload_dead_slots(&workload, (uint32_t)i * workload.block_step,
                            inputs.dead_offsets + i * workload.dead_slots);
    for (size_t order = 0; order < 2; order++) {
        inputs.blocks[order] = allocate(inputs.lookup_count, sizeof(uint32_t));
        inputs.offsets[order] = allocate(inputs.lookup_count, sizeof(uint16_t));
        workload_lookups(&workload, order, inputs.blocks[order], inputs.offsets[order]);
    }
    return inputs;
}

static void free_inputs(struct inputs *inputs)
{
    free(inputs->dead_offsets);
    for (size_t order = 0; order < 2; order++) {
        free(inputs->blocks[order]);
        free(inputs->offsets[order]);
    }
}

enum {
    MEMORY = 2, /* After the two orders of lookup. */
    ADDING,
};

static const char *const figures[] = {"in order", "at random", "memory", "adding"};

static const char *case_name(const struct shape *shape, size_t figure)
{
    return format_text("%s, %s", shape->name, figures[figure]);
}

struct report {
    struct table *lookups, *memory, *adding;
    struct pg_session *sessions[LENGTH_OF(bench.peers)];
    const struct shape *shape;
    const struct inputs *inputs;
    uint64_t found; /* By Tidepool. */
};

static void record_lookups(const struct report *report, const char *subject, struct outcome outcome)
{
    if (outcome.found != report->found)
        die("with %s, tidepool found %" PRIu64 " TIDs and %s found %" PRIu64, report->shape->name,
            report->found, subject, outcome.found);
    for (size_t order = 0; order < 2; order++)
        cell_add(bench_cell(report->lookups, case_name(report->shape, order), subject),
                 outcome.lookup_ns[order] / (double)report->inputs->lookup_count);
}

static void record(const struct report *report, const char *subject, struct outcome outcome)
{
    record_lookups(report, subject, outcome);
    cell_add(bench_cell(report->memory, case_name(report->shape, MEMORY), subject), outcome.bytes);
    cell_add(bench_cell(report->adding, case_name(report->shape, ADDING), subject),
             outcome.add_ns / (double)report->inputs->dead_blocks);
}

static void run_shape(struct report report, const struct shape *shape, uint32_t block_count)
{
    struct workload workload = {bench.seed, block_count, shape->block_step, shape->dead_slots,
                                .leaf_count = bench.is_quick ? 200 : 5000};
    /* Eight bytes a TID for the inputs and the sorted array, and a peer's store. */
    uint64_t block_bytes = 8 * shape->dead_slots + 64;
    const char *shortage = bench_shortage(block_count / shape->block_step * block_bytes, 0);
    if (shortage) {
        cell_skip(bench_cell(report.lookups, shape->name, "tidepool"), shortage);
        return;
    }
    struct inputs inputs = make_inputs(workload);
    report.shape = shape;
    report.inputs = &inputs;
    for (unsigned run = 0; run < bench_runs(3); run++) {
        struct outcome ours = try_store(&inputs, look_up_by_leaf);
        report.found = ours.found;
        record(&report, "tidepool", ours);
        record_lookups(&report, "one-by-one", try_store(&inputs, look_up_singly));
        for (size_t i = 0; i < bench.peer_count; i++) {
            if (report.sessions[i])
                record(&report, bench.peers[i]->label, try_peer(report.sessions[i], &workload));
        }
        record(&report, "sorted-array", try_sorted_array(&inputs));
    }
    free_inputs(&inputs);
}

static bool wants_shape(const struct shape *shape)
{
    for (size_t i = 0; i < LENGTH_OF(figures); i++) {
        if (bench_wants(case_name(shape, i)))
            return true;
    }
    return false;
}

static int run_tids(const char *const *operands)
{
    (void)operands;
    uint32_t block_count = bench.is_quick ? 20000 : 1000000;
    if (block_count_option)
        block_count = (uint32_t)block_count_option;
    struct report report = {0};
    report.lookups = bench_table("ns", "Looking up a TID in a table of %s blocks of %u slots",
                                 format_count(block_count), BLOCK_SLOTS);
    report.memory = bench_table("bytes", "The store's memory");
    report.adding = bench_table("ns", "Adding a block");
    table_note(report.lookups,
               "tidepool looks up a leaf's %u TIDs in each call, as vacuum does; "
               "one-by-one is tide_tids_contains().",
               LEAF_ENTRIES);
    for (size_t i = 0; i < bench.peer_count; i++) {
        report.sessions[i] = start_peer(i);
        if (!report.sessions[i])
            table_note(report.lookups, "%s has no TidStore: it uses a sorted array.",
                       bench.peers[i]->label);
    }
    for (size_t i = 0; i < LENGTH_OF(shapes); i++) {
        if (wants_shape(&shapes[i]))
            run_shape(report, &shapes[i], block_count);
    }
    for (size_t i = 0; i < bench.peer_count; i++) {
        if (report.sessions[i])
            pg_disconnect(report.sessions[i]);
    }
    return 0;
}

static const struct cli_option tids_options[] = {
    {"blocks", "N", "The table's size in blocks (default: 1000000)", parse_count,
     &block_count_option},
    {0},
};

SUITE(tids, .summary = "Fill the dead-TID store and look TIDs up in it", .options = {tids_options},
      .run = run_tids)
