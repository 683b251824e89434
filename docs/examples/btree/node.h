/* A node of the tree is a slotted page of entries in key order. A leaf's values are the user's.
 * Above the leaves, a value is the block of the child that holds the keys from that entry's on. */
#ifndef BTREE_NODE_H
#define BTREE_NODE_H

#include "btree.h"

#include <string.h>

#define NODE_FORMAT 0xb701 /* The low byte is the version. */

/* In the page's special area. */
struct node {
    uint32_t right; /* The next node of this level. The root is nobody's neighbour, so 0 is none. */
    uint16_t level; /* 0 for a leaf. */
    uint16_t format;
};

struct entry {
    struct bytes key, value;
};

static inline struct node *node_of(const void *page)
{
    return tide_page_special(page, sizeof(struct node));
}

static inline void node_init(void *page, uint16_t level, uint32_t right)
{
    tide_page_init(page, sizeof(struct node));
    *node_of(page) = (struct node){right, level, NODE_FORMAT};
}

/* An item is the key's size in two bytes, the key, and the value. */
static inline size_t item_bytes(size_t key_size, size_t value_size)
{
    return sizeof(uint16_t) + key_size + value_size;
}

static inline bool node_has_room(const void *page, size_t bytes)
{
    return tide_page_free_space(page, 1) >= TIDE_PAGE_ALIGN(bytes);
}

static inline struct entry node_entry(const void *page, unsigned slot)
{
    tide_lp lp = *tide_page_lp(page, slot);
    const uint16_t *item = (const void *)((const char *)page + tide_lp_position(lp));
    const char *key = (const char *)(item + 1);
    return (struct entry){{key, *item}, {key + *item, tide_lp_bytes(lp) - item_bytes(*item, 0)}};
}

static inline int node_insert(void *page, unsigned slot, struct entry entry)
{
    tide_item item;
    int error =
        tide_page_reserve(page, slot, item_bytes(entry.key.size, entry.value.size), 0, &item);
    if (error)
        return error;
    uint16_t *key_size = item.data;
    *key_size = (uint16_t)entry.key.size;
    if (entry.key.size)
        memcpy(key_size + 1, entry.key.data, entry.key.size);
    if (entry.value.size)
        memcpy((char *)(key_size + 1) + entry.key.size, entry.value.data, entry.value.size);
    return 0;
}

static inline int compare_keys(struct bytes left, struct bytes right)
{
    size_t common = left.size < right.size ? left.size : right.size;
    int order = common ? memcmp(left.data, right.data, common) : 0;
    return order ? order : (left.size > right.size) - (left.size < right.size);
}

/* The last slot whose key is at most `key`, or 0. An inner node always has one: its first key is
 * the one that led here, and the root's is empty. */
static inline unsigned node_search(const void *page, struct bytes key)
{
    unsigned low = 0, high = tide_page_slot_count(page);
    while (low < high) {
        unsigned middle = (low + high + 1) / 2;
        if (compare_keys(node_entry(page, middle).key, key) <= 0)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static inline bool node_slot_has_key(const void *page, unsigned slot, struct bytes key)
{
    return slot && compare_keys(node_entry(page, slot).key, key) == 0;
}

static inline uint32_t node_child(const void *page, struct bytes key)
{
    uint32_t block;
    memcpy(&block, node_entry(page, node_search(page, key)).value.data, sizeof block);
    return block;
}

static inline int node_add_child(void *page, struct bytes key, uint32_t block)
{
    struct entry entry = {key, {&block, sizeof block}};
    return node_insert(page, node_search(page, key) + 1, entry);
}

/* The first slot of the upper half, by bytes. A node that lacks room has several entries. */
static inline unsigned node_middle(const void *page)
{
    size_t used = TIDE_PAGE_BYTES - tide_page_free_space(page, 0);
    unsigned slot = tide_page_slot_count(page);
    for (size_t moved = 0; slot > 1 && moved < used / 2; slot--)
        moved += TIDE_PAGE_ALIGN(tide_lp_bytes(*tide_page_lp(page, slot))) + sizeof(tide_lp);
    return slot + 1;
}

/* Makes `to` a node that takes over the entries from `first` on, and the right link. */
static inline int node_move_entries(void *from, unsigned first, void *to)
{
    node_init(to, node_of(from)->level, node_of(from)->right);
    uint16_t slots[TIDE_PAGE_MAX_SLOTS];
    unsigned count = 0;
    int error = 0;
    for (unsigned slot = first; slot <= tide_page_slot_count(from) && !error; slot++) {
        slots[count++] = (uint16_t)slot;
        error = node_insert(to, count, node_entry(from, slot));
    }
    return error ? error : tide_page_delete(from, slots, count);
}

#endif
