#include "tests/store/model.h"

#include "wal/format.h"

#define MAX_ITEM_BYTES 1500
#define MAX_PAGES      5

struct step {
    struct model *model;
    struct random *random;
    tide_store *store;
    tide_rel *rels[MODEL_RELATIONS];
    struct model_state next;
};

void model_start(struct model *model, uint64_t stream)
{
    model->random = random_stream(stream);
    model->acknowledged = model->attempted = 0;
    memset(model->states, 0, sizeof model->states[0]);
}

/* All but the LSN, the checksum and the free gap. */
static uint64_t digest_of(const uint8_t *page)
{
    const tide_page_header *header = tide_page_head(page);
    if (tide_page_is_new(page))
        return 0;
    size_t first = offsetof(tide_page_header, flags);
    uint32_t crc = tp_crc32c(WAL_CRC_START, page + first, header->lower - first);
    return (uint64_t)1 << 32 |
           tp_crc32c(crc, page + header->upper, TIDE_PAGE_BYTES - header->upper);
}

/* ---- Steps ---- */

/* Call this just before the store is told. */
static void attempt(struct step *step)
{
    struct model *model = step->model;
    model->states[(model->attempted + 1) % MODEL_STATES] = step->next;
    model->attempted++;
}

static int acknowledge(struct step *step, int error, bool is_durable)
{
    if (!error && is_durable)
        step->model->acknowledged = step->model->attempted;
    return error;
}

static size_t random_item(struct random *random, uint64_t item[MAX_ITEM_BYTES / 8 + 1])
{
    size_t bytes = 1 + random_below(random, random_below(random, 4) ? 60 : MAX_ITEM_BYTES);
    for (size_t i = 0; i <= bytes / 8; i++)
        item[i] = random_next(random);
    return bytes;
}

static void edit_page(struct random *random, void *page)
{
    uint64_t item[MAX_ITEM_BYTES / 8 + 1];
    size_t bytes = random_item(random, item);
    unsigned slots = tide_page_is_new(page) ? 0 : tide_page_slot_count(page);
    uint16_t slot = (uint16_t)(slots ? 1 + random_below(random, slots) : 0);
    unsigned choice = slot ? random_below(random, 4) : 0;
    if (choice <= 1)
        add_item(page, item, bytes);
    else if (choice == 2)
        EXPECT_OK(tide_page_delete(page, &slot, 1));
    else
        (void)tide_page_overwrite(page, slot, item, bytes); /* It may not fit. */
}

static int change_pages(struct step *step)
{
    struct random *random = step->random;
    bool is_own_record = random_below(random, 4) == 0;
    unsigned flags = random_below(random, 3) ? TIDE_COMMIT_NO_WAIT : 0;
    uint64_t item[MAX_ITEM_BYTES / 8 + 1], copy[TIDE_PAGE_BYTES / 8];
    size_t bytes = random_item(random, item);
    tide_change *change;
    int error = tide_change_begin(step->store, &change);
    if (error)
        return error;
    for (unsigned left = 1 + random_below(random, MAX_PAGES); left--;) {
        unsigned index = random_below(random, MODEL_RELATIONS);
        struct model_relation *relation = &step->next.relations[index];
        if (!relation->nblocks)
            continue;
        uint32_t block = random_below(random, relation->nblocks);
        void *page;
        error = tide_change_get(change, step->rels[index], TIDE_FORK_MAIN, block, &page);
        if (error) {
            tide_change_abandon(change);
            return error;
        }
        if (is_own_record)
            add_item(page = memcpy(copy, page, sizeof copy), item, bytes);
        else
            edit_page(random, page);
        relation->digests[block] = digest_of(page);
    }
    if (random_below(random, 16) == 0) {
        tide_change_abandon(change);
        return 0;
    }
    attempt(step);
    if (is_own_record)
        return acknowledge(
            step, tide_change_commit_record(change, ITEM_MANAGER, 0, item, bytes, flags, NULL),
            !flags);
    /* A change of nothing need not make earlier ones durable. */
    const struct model *model = step->model;
    bool has_changed = memcmp(&step->next, &model->states[(model->attempted - 1) % MODEL_STATES],
                              sizeof step->next) != 0;
    return acknowledge(step, tide_change_commit(change, flags, NULL), !flags && has_changed);
}

static int grow(struct step *step)
{
    unsigned index = random_below(step->random, MODEL_RELATIONS);
    struct model_relation *relation = &step->next.relations[index];
    uint32_t added = 1 + random_below(step->random, 10);
    if (relation->exists)
        relation->nblocks = MIN(relation->nblocks + added, MODEL_BLOCKS);
    relation->exists = true;
    attempt(step);
    return step->rels[index]
               ? tide_rel_extend_to(step->rels[index], TIDE_FORK_MAIN, relation->nblocks)
               : tide_rel_create(tide_store_pool(step->store), RELID(index + 1),
                                 &step->rels[index]);
}

/* Truncates or drops some relations in one call. */
static int shrink(struct step *step, bool should_drop)
{
    tide_tail tails[MODEL_RELATIONS];
    tide_rel *rels[MODEL_RELATIONS];
    size_t count = 0;
    for (unsigned index = 0; index < MODEL_RELATIONS; index++) {
        struct model_relation *relation = &step->next.relations[index];
        if (!relation->nblocks || random_below(step->random, 3))
            continue;
        uint32_t kept = should_drop ? 0 : random_below(step->random, relation->nblocks);
        memset(relation->digests + kept, 0, (MODEL_BLOCKS - kept) * sizeof *relation->digests);
        relation->nblocks = kept;
        relation->exists = !should_drop;
        rels[count] = step->rels[index];
        tails[count++] = (tide_tail){step->rels[index], TIDE_FORK_MAIN, kept};
    }
    attempt(step);
    int error = should_drop ? tide_rel_drop(rels, count) : tide_rel_truncate(tails, count);
    return acknowledge(step, error, count != 0);
}

static int drop_database(struct step *step)
{
    memset(&step->next, 0, sizeof step->next);
    attempt(step);
    return acknowledge(
        step, tide_database_drop(tide_store_pool(step->store), TIDE_DEFAULT_TABLESPACE, 5), true);
}

static int take_step(struct step *step, enum model_action action)
{
    switch (action) {
    case MODEL_FLUSH:
        return acknowledge(step, tide_store_flush(step->store, TIDE_LSN_ALL), true);
    case MODEL_CHECKPOINT:
        return acknowledge(step, tide_pool_checkpoint(tide_store_pool(step->store)), true);
    case MODEL_FILL_LOG:
        return log_filler(step->store, random_below(step->random, SEGMENT_BYTES / 2));
    case MODEL_DROP:
    case MODEL_TRUNCATE:
        return shrink(step, action == MODEL_DROP);
    case MODEL_DROP_DATABASE:
        return drop_database(step);
    case MODEL_GROW:
        return grow(step);
    default:
        return change_pages(step);
    }
}

static int open_relations(tide_store *store, tide_rel *rels[MODEL_RELATIONS])
{
    for (unsigned index = 0; index < MODEL_RELATIONS; index++) {
        int error = tide_rel_open(tide_store_pool(store), RELID(index + 1), &rels[index]);
        if (error)
            rels[index] = NULL;
        if (error && error != -ENOENT)
            return error;
    }
    return 0;
}

static void close_relations(tide_rel *rels[MODEL_RELATIONS])
{
    for (unsigned index = 0; index < MODEL_RELATIONS; index++)
        tide_rel_close(rels[index]);
}

int model_act(struct model *model, tide_store *store, enum model_action action)
{
    struct step step = {
        model, &model->random, store, {NULL}, model->states[model->attempted % MODEL_STATES]};
    int error = open_relations(store, step.rels);
    if (!error)
        error = take_step(&step, action);
    close_relations(step.rels);
    return error;
}

int model_step(struct model *model, tide_store *store)
{
    static const unsigned shares_of_400[] = {
        [MODEL_FLUSH] = 8, [MODEL_CHECKPOINT] = 12, [MODEL_FILL_LOG] = 12,
        [MODEL_DROP] = 5,  [MODEL_TRUNCATE] = 11,   [MODEL_DROP_DATABASE] = 1,
        [MODEL_GROW] = 61, [MODEL_CHANGE] = 290,
    };
    enum model_action action = 0;
    for (unsigned choice = random_below(&model->random, 400); choice >= shares_of_400[action];)
        choice -= shares_of_400[action++];
    bool is_ring_full = model->attempted - model->acknowledged > MODEL_STATES - 4;
    return model_act(model, store, is_ring_full ? MODEL_FLUSH : action);
}

/* ---- Checking ---- */

static int read_relation(tide_rel *rel, struct model_relation *out)
{
    out->exists = true;
    int error = tide_rel_nblocks(rel, TIDE_FORK_MAIN, &out->nblocks);
    EXPECT(out->nblocks <= MODEL_BLOCKS);
    for (uint32_t block = 0; !error && block < out->nblocks; block++) {
        tide_buf buf;
        if (!(error = tide_buf_get(rel, TIDE_FORK_MAIN, block, TIDE_LATCH_SHARED, &buf)))
            out->digests[block] = digest_of(buf.page);
        tide_buf_release(&buf);
    }
    return error;
}

/* A file may have been made or extended by a later step whose record was lost. */
static bool matches(const struct model *model, uint64_t number, const struct model_state *found)
{
    for (unsigned index = 0; index < MODEL_RELATIONS; index++) {
        const struct model_relation *actual = &found->relations[index];
        const struct model_relation *least = &model->states[number % MODEL_STATES].relations[index];
        bool may_exist = false;
        uint32_t most_blocks = 0;
        for (uint64_t later = number; later <= model->attempted; later++) {
            const struct model_state *state = &model->states[later % MODEL_STATES];
            may_exist |= state->relations[index].exists;
            most_blocks = MAX(most_blocks, state->relations[index].nblocks);
        }
        if (actual->exists < least->exists || actual->exists > may_exist ||
            actual->nblocks < least->nblocks || actual->nblocks > most_blocks ||
            memcmp(actual->digests, least->digests, sizeof least->digests) != 0)
            return false;
    }
    return true;
}

int model_check(struct model *model, tide_store *store)
{
    tide_rel *rels[MODEL_RELATIONS] = {NULL};
    struct model_state found;
    memset(&found, 0, sizeof found);
    int error = open_relations(store, rels);
    for (unsigned index = 0; !error && index < MODEL_RELATIONS; index++)
        error = rels[index] ? read_relation(rels[index], &found.relations[index]) : 0;
    close_relations(rels);
    if (error)
        return error;

    uint64_t number = model->acknowledged;
    while (number <= model->attempted && !matches(model, number, &found))
        number++;
    if (number > model->attempted)
        FAIL("the store is in none of the states from %lu to %lu", model->acknowledged,
             model->attempted);
    /* What recovery has shown once must stay. */
    model->states[(model->attempted + 1) % MODEL_STATES] = found;
    model->acknowledged = ++model->attempted;
    return 0;
}
