#include "index.h"

#include <string.h>

/* Big-endian, so that a key's entries lie in TID order. */
static int make_key(struct bytes key, tide_tid tid, unsigned char out[BTREE_MAX_KEY_BYTES])
{
    if (key.size > INDEX_MAX_KEY_BYTES)
        return tide_fail(-EMSGSIZE, "an index key may have %d bytes", INDEX_MAX_KEY_BYTES);
    if (key.size)
        memcpy(out, key.data, key.size);
    uint64_t number = (uint64_t)tid.block << 16 | tid.offset;
    for (size_t i = INDEX_TID_BYTES; i--; number >>= 8)
        out[key.size + i] = (unsigned char)number;
    return 0;
}

static tide_tid tid_of(struct bytes entry_key)
{
    uint64_t number = 0;
    for (size_t i = entry_key.size - INDEX_TID_BYTES; i < entry_key.size; i++)
        number = number << 8 | ((const unsigned char *)entry_key.data)[i];
    return (tide_tid){(uint32_t)(number >> 16), (uint16_t)number};
}

int index_add(struct btree *tree, struct bytes key, tide_tid tid)
{
    unsigned char full[BTREE_MAX_KEY_BYTES];
    int error = make_key(key, tid, full);
    return error ? error
                 : btree_put(tree, (struct bytes){full, key.size + INDEX_TID_BYTES},
                             (struct bytes){NULL, 0}, TIDE_COMMIT_NO_WAIT);
}

struct search {
    size_t entry_key_size;
    int (*visit)(void *argument, tide_tid tid);
    void *argument;
};

/* Longer keys that start with ours lie in the same range. */
static int visit_match(void *pointer, struct bytes key, struct bytes value)
{
    (void)value;
    const struct search *search = pointer;
    return key.size == search->entry_key_size ? search->visit(search->argument, tid_of(key)) : 0;
}

int index_find(struct btree *tree, struct bytes key, int (*visit)(void *argument, tide_tid tid),
               void *argument)
{
    unsigned char end[BTREE_MAX_KEY_BYTES];
    int error = make_key(key, (tide_tid){UINT32_MAX, UINT16_MAX}, end);
    struct search search = {key.size + INDEX_TID_BYTES, visit, argument};
    return error ? error
                 : btree_scan(tree, key, (struct bytes){end, search.entry_key_size}, visit_match,
                              &search);
}

struct pass {
    const tide_tids *dead;
    tide_vacuum_run *run;
};

static int is_dead(void *pass, struct bytes key, struct bytes value)
{
    (void)value;
    tide_tid tid = tid_of(key);
    return tide_tids_contains(((const struct pass *)pass)->dead, tid.block, tid.offset);
}

static int poll_vacuum(void *pass)
{
    return tide_vacuum_poll(((const struct pass *)pass)->run);
}

/* The deletions precede, in the one log, the records that free their slots. So no crash can leave
 * an entry that points at a reused slot, and nothing here waits for a sync. */
static int remove_dead(void *tree, const tide_tids *dead, tide_vacuum_run *run)
{
    return btree_delete_if(tree, is_dead, poll_vacuum, &(struct pass){dead, run});
}

tide_index index_for_vacuum(struct btree *tree)
{
    return (tide_index){remove_dead, tree};
}
