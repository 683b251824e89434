/* A crash-safe key-value B+tree on Tidepool's public API. docs/btree.md walks through it.
 *
 * Keys are ordered as memcmp() orders them. Threads may share a tree, or each open their own.
 * Calls return 0 or a negative errno, and set tide_last_error(). */
#ifndef BTREE_H
#define BTREE_H

#include <tidepool/store.h>

#define BTREE_MAX_KEY_BYTES   512
#define BTREE_MAX_VALUE_BYTES 2048

struct bytes {
    const void *data;
    size_t size;
};

struct btree {
    tide_store *store;
    tide_rel *rel;
};

/* Makes the tree if it is absent. */
int btree_open(tide_store *store, tide_relid id, struct btree *out);
void btree_close(struct btree *tree);
/* Durable on return. Calls on the tree then give -ESTALE; it must still be closed. */
int btree_drop(struct btree *tree);

/* These are durable on return, unless `flags` has TIDE_COMMIT_NO_WAIT.
 * A put fails with -EMSGSIZE, and a delete with -ENOENT. */
int btree_put(struct btree *tree, struct bytes key, struct bytes value, unsigned flags);
int btree_delete(struct btree *tree, struct bytes key, unsigned flags);

/* Fails with -ENOENT. */
int btree_get(struct btree *tree, struct bytes key, char value[BTREE_MAX_VALUE_BYTES],
              size_t *size);

/* A negative result ends the walk, and is returned from it. */
typedef int btree_visitor(void *argument, struct bytes key, struct bytes value);

/* Visits the keys from `from` up to but not including `to`, or to the end if to.data is NULL.
 * It meets each key that is there throughout, once. The visitor may change the tree. */
int btree_scan(struct btree *tree, struct bytes from, struct bytes to, btree_visitor *visit,
               void *argument);

/* Deletes each entry for which `should_delete` gives 1, and does not wait for the log. That runs
 * under a latch, and must not use the tree. `between_leaves` holds none, and may be NULL. */
int btree_delete_if(struct btree *tree, btree_visitor *should_delete,
                    int (*between_leaves)(void *argument), void *argument);

#endif
