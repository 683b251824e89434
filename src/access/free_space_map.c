/* The free space map, in PostgreSQL's format.
 *
 * It is a tree of pages, three levels deep and stored depth first. A bottom page has a byte for
 * each heap block, its grade, and a higher page has the best grade of each page below. Within a
 * page the grades are the leaves of a binary tree of maxima. Any of this may be stale or lost, so
 * a search corrects what it finds to be wrong. */
#include "access/heap_format.h"
#include "access/maps.h"

#include <string.h>

#define INNER_NODES 4095U
#define NODES       (TIDE_PAGE_BYTES - TIDE_PAGE_HEADER_BYTES - 4U)
#define FANOUT      (NODES - INNER_NODES)
#define GRADE_BYTES 32U
#define BEST_GRADE  255U /* Kept for pages that can take any tuple. */
#define TOP_LEVEL   2U
#define NO_ENTRY    FANOUT

struct map_page {
    tide_page_header header;
    uint32_t next_entry; /* Where a search starts. */
    uint8_t nodes[NODES];
};

/* An entry of a page. At level 0 its number is a heap block; above, a page of the level below. */
struct place {
    unsigned level;
    uint32_t number;
};

static uint32_t block_of(struct place place)
{
    uint32_t page = place.number / FANOUT;
    return place.level == 0   ? page + page / FANOUT + 2
           : place.level == 1 ? page * (FANOUT + 1) + 1
                              : 0;
}

static struct place parent_of(struct place place)
{
    return (struct place){place.level + 1, place.number / FANOUT};
}

static struct place first_child_of(struct place place)
{
    return (struct place){place.level - 1, place.number * FANOUT};
}

static uint8_t grade_of(unsigned free_bytes)
{
    if (free_bytes >= MAX_TUPLE_BYTES)
        return BEST_GRADE;
    return (uint8_t)MIN(free_bytes / GRADE_BYTES, BEST_GRADE - 1);
}

/* ---- Within a page ---- */

static uint8_t *grades_in(const tide_buf *buf)
{
    return ((struct map_page *)buf->page)->nodes + INNER_NODES;
}

static uint8_t best_in(const tide_buf *buf)
{
    return ((const struct map_page *)buf->page)->nodes[0];
}

static uint8_t best_child(const uint8_t *nodes, unsigned node)
{
    unsigned left = 2 * node + 1;
    return (uint8_t)MAX(left < NODES ? nodes[left] : 0, left + 1 < NODES ? nodes[left + 1] : 0);
}

static void rebuild_maxima(tide_buf *buf)
{
    uint8_t *nodes = ((struct map_page *)buf->page)->nodes;
    for (unsigned node = INNER_NODES; node-- > 0;)
        nodes[node] = best_child(nodes, node);
    tide_buf_mark_dirty(buf);
}

static void set_grade(tide_buf *buf, unsigned entry, uint8_t grade)
{
    if (grades_in(buf)[entry] == grade && grade <= best_in(buf))
        return;
    if (tide_page_is_new(buf->page))
        (void)tide_page_init(buf->page, 0);
    uint8_t *nodes = ((struct map_page *)buf->page)->nodes;
    unsigned node = INNER_NODES + entry;
    nodes[node] = grade;
    while (node > 0) {
        node = (node - 1) / 2;
        nodes[node] = best_child(nodes, node);
    }
    tide_buf_mark_dirty(buf);
}

static void clear_grades_from(tide_buf *buf, unsigned entry)
{
    static const uint8_t zeros[FANOUT];
    if (memcmp(grades_in(buf) + entry, zeros, FANOUT - entry) != 0) {
        memset(grades_in(buf) + entry, 0, FANOUT - entry);
        rebuild_maxima(buf);
    }
}

/* The next entry of at least that grade, going round from where the last search stopped. */
static unsigned find_entry(tide_buf *buf, uint8_t grade, bool should_move_on)
{
    struct map_page *page = buf->page;
    if (best_in(buf) < grade)
        return NO_ENTRY;
    unsigned entry = page->next_entry % FANOUT;
    for (unsigned tried = 0; tried < FANOUT; tried++) {
        if (grades_in(buf)[entry] >= grade) {
            page->next_entry = entry + should_move_on;
            return entry;
        }
        entry = entry + 1 < FANOUT ? entry + 1 : 0;
    }
    rebuild_maxima(buf);
    return NO_ENTRY;
}

/* ---- The whole map ---- */

/* Latches the page of a place. If the fork stops short of it, out->page is NULL. */
static int get_if_present(tide_rel *rel, struct place place, tide_buf *out)
{
    uint32_t map_blocks;
    out->page = NULL;
    int error = tide_rel_nblocks(rel, TIDE_FORK_FSM, &map_blocks);
    if (error || block_of(place) >= map_blocks)
        return error;
    return tp_map_page_get(rel, TIDE_FORK_FSM, block_of(place), out);
}

static int set_place(tide_rel *rel, struct place place, uint8_t grade)
{
    tide_buf buf;
    int error = tp_map_page_get(rel, TIDE_FORK_FSM, block_of(place), &buf);
    if (error)
        return error;
    set_grade(&buf, place.number % FANOUT, grade);
    tide_buf_release(&buf);
    return 0;
}

int tp_fsm_set(tide_rel *rel, uint32_t block, unsigned free_bytes)
{
    return set_place(rel, (struct place){0, block}, grade_of(free_bytes));
}

int tp_fsm_set_many(tide_rel *rel, const struct free_space *pages, size_t count)
{
    for (size_t i = 0; i < count;) {
        uint32_t block = block_of((struct place){0, pages[i].block});
        tide_buf buf;
        int error = tp_map_page_get(rel, TIDE_FORK_FSM, block, &buf);
        if (error)
            return error;
        for (; i < count && block_of((struct place){0, pages[i].block}) == block; i++)
            set_grade(&buf, pages[i].block % FANOUT, grade_of(pages[i].bytes));
        tide_buf_release(&buf);
    }
    return 0;
}

int tp_fsm_get(tide_rel *rel, uint32_t block, unsigned *free_bytes)
{
    tide_buf buf;
    int error = get_if_present(rel, (struct place){0, block}, &buf);
    *free_bytes = buf.page ? grades_in(&buf)[block % FANOUT] * GRADE_BYTES : 0;
    tide_buf_release(&buf);
    return error;
}

/* Refreshes the page whose first entry is `first`, and all below it. Returns its best grade, or
 * -ENOENT if it is absent. Pages are latched from the top down, here alone more than one. */
static int summarize(tide_rel *rel, struct place first)
{
    tide_buf buf;
    int result = get_if_present(rel, first, &buf);
    if (!buf.page)
        return result ? result : -ENOENT;
    for (unsigned entry = 0; first.level > 0 && entry < FANOUT && result >= 0; entry++) {
        result = summarize(rel, first_child_of((struct place){first.level, first.number + entry}));
        if (result >= 0)
            set_grade(&buf, entry, (uint8_t)result);
        else if (result == -ENOENT)
            clear_grades_from(&buf, entry);
    }
    if (result >= 0 || result == -ENOENT) {
        ((struct map_page *)buf.page)->next_entry = 0; /* Fill the heap from its start. */
        result = best_in(&buf);
    }
    tide_buf_release(&buf);
    return result;
}

int tp_fsm_summarize(tide_rel *rel)
{
    int result = summarize(rel, (struct place){TOP_LEVEL, 0});
    return result >= 0 || result == -ENOENT ? 0 : result;
}

/* Follows good entries from the top. Gives -EAGAIN after correcting one that misled it. */
static int descend(tide_rel *rel, uint8_t grade, uint32_t nblocks, uint32_t *block)
{
    for (struct place place = {TOP_LEVEL, 0};; place = first_child_of(place)) {
        tide_buf buf;
        int error = get_if_present(rel, place, &buf);
        if (error)
            return error;
        unsigned entry = buf.page ? find_entry(&buf, grade, place.level == 0) : NO_ENTRY;
        uint8_t best = buf.page ? best_in(&buf) : 0;
        tide_buf_release(&buf);

        if (entry == NO_ENTRY && place.level == TOP_LEVEL)
            return 0;
        if (entry == NO_ENTRY)
            return set_place(rel, parent_of(place), best) ?: -EAGAIN;
        uint64_t first_block = (uint64_t)place.number + entry;
        for (unsigned level = 0; level < place.level; level++)
            first_block *= FANOUT;
        if (first_block >= nblocks) {
            error = tp_map_page_get(rel, TIDE_FORK_FSM, block_of(place), &buf);
            if (!error)
                clear_grades_from(&buf, entry);
            tide_buf_release(&buf);
            return error ?: -EAGAIN;
        }
        place.number += entry;
        if (place.level == 0) {
            *block = place.number;
            return 0;
        }
    }
}

int tp_fsm_search(tide_rel *rel, unsigned bytes, uint32_t *block)
{
    uint8_t grade = (uint8_t)MIN(MAX(howmany(bytes, GRADE_BYTES), 1), BEST_GRADE);
    *block = NO_BLOCK;
    int error;
    do {
        uint32_t nblocks;
        error = tide_rel_nblocks(rel, TIDE_FORK_MAIN, &nblocks);
        if (!error)
            error = descend(rel, grade, nblocks, block);
    } while (error == -EAGAIN);
    return error;
}

int tp_fsm_prepare_truncate(tide_rel *rel, uint32_t nblocks, tide_tail *tail)
{
    uint32_t map_blocks;
    int error = tide_rel_nblocks(rel, TIDE_FORK_FSM, &map_blocks);
    struct place first_gone = {0, nblocks};
    bool keeps_part = nblocks % FANOUT != 0;
    *tail = (tide_tail){rel, TIDE_FORK_FSM, block_of(first_gone) + keeps_part};
    /* Higher pages may go on promising too much, which costs a search one correction. */
    if (!error && keeps_part) {
        tide_buf buf;
        error = get_if_present(rel, first_gone, &buf);
        if (buf.page)
            clear_grades_from(&buf, nblocks % FANOUT);
        tide_buf_release(&buf);
    }
    return error ? error : tail->first_block < map_blocks;
}
