/* The root is always block 0, and nodes are never merged, so keys only ever move to the right.
 * Latches are taken from the root down, a child's before its parent's is released. */
#include "btree.h"

#include "node.h"

#define ROOT 0

static const struct bytes lowest_key = {"", 0};

static int latch(struct btree *tree, uint32_t block, tide_latch mode, tide_buf *out)
{
    return tide_buf_get(tree->rel, TIDE_FORK_MAIN, block, mode, out);
}

/* Starts a change to a page that is latched exclusively. */
static int begin_change(struct btree *tree, tide_buf *buf, tide_change **change)
{
    *change = NULL;
    int error = tide_change_begin(tree->store, change);
    return error ? error : tide_change_add(*change, buf);
}

/* Commits the edits, or undoes them if one failed. */
static int end_change(tide_change *change, int error, unsigned flags)
{
    if (!error)
        return tide_change_commit(change, flags, NULL);
    tide_change_abandon(change);
    return error;
}

/* ---- Trees ---- */

/* A crash may have come between making the relation and making its root. */
static int prepare_root(struct btree *tree)
{
    tide_buf root;
    int error = latch(tree, ROOT, TIDE_LATCH_EXCLUSIVE | TIDE_LATCH_EXTEND, &root);
    if (!error && tide_page_is_new(root.page)) {
        tide_change *change;
        error = begin_change(tree, &root, &change);
        if (!error)
            node_init(root.page, 0, 0);
        error = end_change(change, error, 0);
    } else if (!error && (!node_of(root.page) || node_of(root.page)->format != NODE_FORMAT)) {
        error = tide_fail(-ENOTSUP, "relation %u is not a B+tree of this version",
                          tide_rel_id(tree->rel).number);
    }
    tide_buf_release(&root);
    return error;
}

int btree_open(tide_store *store, tide_relid id, struct btree *out)
{
    *out = (struct btree){.store = store};
    int error = tide_rel_ensure(tide_store_pool(store), id, TIDE_FORK_MAIN, &out->rel);
    if (!error && (error = prepare_root(out)))
        btree_close(out);
    return error;
}

void btree_close(struct btree *tree)
{
    tide_rel_close(tree->rel);
    tree->rel = NULL;
}

int btree_drop(struct btree *tree)
{
    return tide_rel_drop(&tree->rel, 1);
}

/* ---- Finding a leaf ---- */

/* Latches the key's leaf in `mode`. The nodes above it are only shared. */
static int find_leaf(struct btree *tree, struct bytes key, tide_latch mode, tide_buf *node)
{
    int error = latch(tree, ROOT, TIDE_LATCH_SHARED, node);
    /* The root may stop being a leaf while it is relatched, and the loop then goes on down. */
    if (!error && node_of(node->page)->level == 0 && mode != TIDE_LATCH_SHARED)
        error = tide_buf_relatch(node, mode);
    while (!error && node_of(node->page)->level > 0) {
        tide_buf parent = *node;
        error = latch(tree, node_child(parent.page, key),
                      node_of(parent.page)->level == 1 ? mode : TIDE_LATCH_SHARED, node);
        tide_buf_release(&parent);
    }
    if (error)
        tide_buf_release(node);
    return error;
}

/* ---- Making room ---- */

/* A crash before the commit leaves only an unused block of zeros. */
static int add_block(struct btree *tree, tide_change *change, uint32_t *block, void **page)
{
    int error = tide_rel_extend(tree->rel, TIDE_FORK_MAIN, 1, block);
    return error ? error : tide_change_get(change, tree->rel, TIDE_FORK_MAIN, *block, page);
}

/* Moves the root's entries to a new only child, which can then split as any other node does.
 * Like a split, this changes no key or value, so it need not wait for the log. */
static int deepen(struct btree *tree, tide_buf *root)
{
    tide_change *change;
    uint32_t block;
    void *child;
    int error = begin_change(tree, root, &change);
    if (!error && !(error = add_block(tree, change, &block, &child)) &&
        !(error = node_move_entries(root->page, 1, child))) {
        node_of(root->page)->level++;
        error = node_add_child(root->page, lowest_key, block);
    }
    return end_change(change, error, TIDE_COMMIT_NO_WAIT);
}

/* Three pages change together, so no crash leaves half a split. */
static int split(struct btree *tree, tide_buf *parent, tide_buf *left)
{
    tide_change *change;
    uint32_t block;
    void *right;
    int error = begin_change(tree, parent, &change);
    if (!error && !(error = tide_change_add(change, left)) &&
        !(error = add_block(tree, change, &block, &right)) &&
        !(error = node_move_entries(left->page, node_middle(left->page), right))) {
        node_of(left->page)->right = block;
        error = node_add_child(parent->page, node_entry(right, 1).key, block);
    }
    return end_change(change, error, TIDE_COMMIT_NO_WAIT);
}

/* A leaf must take the new item, and an inner node any child. */
static bool is_full(const void *page, size_t bytes)
{
    size_t child_bytes = item_bytes(BTREE_MAX_KEY_BYTES, sizeof(uint32_t));
    return !node_has_room(page, node_of(page)->level ? child_bytes : bytes);
}

/* Splits the highest full node on the way to the key. Its parent, not being full, has room. */
static int split_toward(struct btree *tree, struct bytes key, size_t bytes)
{
    tide_buf parent;
    int error = latch(tree, ROOT, TIDE_LATCH_EXCLUSIVE, &parent);
    if (!error && is_full(parent.page, bytes))
        error = deepen(tree, &parent);
    for (bool has_split = false; !error && !has_split && node_of(parent.page)->level > 0;) {
        tide_buf child;
        error = latch(tree, node_child(parent.page, key), TIDE_LATCH_EXCLUSIVE, &child);
        has_split = !error && is_full(child.page, bytes);
        if (has_split)
            error = split(tree, &parent, &child);
        tide_buf_release(&parent);
        parent = child;
    }
    tide_buf_release(&parent);
    return error;
}

/* ---- Keys ---- */

static int no_such_key(void)
{
    return tide_fail(-ENOENT, "the tree has no such key");
}

/* Removes the key's entry, if there is one, and adds `entry`, if there is one. */
static int replace(struct btree *tree, tide_buf *leaf, struct bytes key, const struct entry *entry,
                   unsigned flags)
{
    uint16_t slot = (uint16_t)node_search(leaf->page, key);
    bool is_present = node_slot_has_key(leaf->page, slot, key);
    if (!is_present && !entry)
        return no_such_key();
    tide_change *change;
    int error = begin_change(tree, leaf, &change);
    if (!error && is_present)
        error = tide_page_delete(leaf->page, &slot, 1);
    if (!error && entry)
        error = node_insert(leaf->page, is_present ? slot : slot + 1U, *entry);
    return end_change(change, error, flags);
}

int btree_put(struct btree *tree, struct bytes key, struct bytes value, unsigned flags)
{
    if (key.size > BTREE_MAX_KEY_BYTES || value.size > BTREE_MAX_VALUE_BYTES)
        return tide_fail(-EMSGSIZE, "a key may have %d bytes, and a value %d", BTREE_MAX_KEY_BYTES,
                         BTREE_MAX_VALUE_BYTES);
    size_t bytes = item_bytes(key.size, value.size);
    tide_buf leaf;
    int error = find_leaf(tree, key, TIDE_LATCH_EXCLUSIVE, &leaf);
    while (!error && is_full(leaf.page, bytes)) {
        tide_buf_release(&leaf);
        if (!(error = split_toward(tree, key, bytes)))
            error = find_leaf(tree, key, TIDE_LATCH_EXCLUSIVE, &leaf);
    }
    if (!error)
        error = replace(tree, &leaf, key, &(struct entry){key, value}, flags);
    tide_buf_release(&leaf);
    return error;
}

int btree_delete(struct btree *tree, struct bytes key, unsigned flags)
{
    tide_buf leaf;
    int error = find_leaf(tree, key, TIDE_LATCH_EXCLUSIVE, &leaf);
    if (!error)
        error = replace(tree, &leaf, key, NULL, flags);
    tide_buf_release(&leaf);
    return error;
}

int btree_get(struct btree *tree, struct bytes key, char value[BTREE_MAX_VALUE_BYTES], size_t *size)
{
    tide_buf leaf;
    int error = find_leaf(tree, key, TIDE_LATCH_SHARED, &leaf);
    if (error)
        return error;
    unsigned slot = node_search(leaf.page, key);
    bool is_present = node_slot_has_key(leaf.page, slot, key);
    if (is_present) {
        struct bytes found = node_entry(leaf.page, slot).value;
        memcpy(value, found.data, found.size);
        *size = found.size;
    }
    tide_buf_release(&leaf);
    return is_present ? 0 : no_such_key();
}

/* ---- Walking the leaves ---- */

/* Works on a copy of each leaf. If the leaf splits meanwhile, the copy has the keys that moved, and
 * its right link leads past them. */
int btree_scan(struct btree *tree, struct bytes from, struct bytes to, btree_visitor *visit,
               void *argument)
{
    tide_buf leaf;
    int error = find_leaf(tree, from, TIDE_LATCH_SHARED, &leaf);
    while (!error) {
        _Alignas(8) char copy[TIDE_PAGE_BYTES];
        memcpy(copy, leaf.page, sizeof copy);
        tide_buf_release(&leaf);
        unsigned slot = node_search(copy, from);
        for (slot += !node_slot_has_key(copy, slot, from); slot <= tide_page_slot_count(copy);
             slot++) {
            struct entry entry = node_entry(copy, slot);
            if (to.data && compare_keys(entry.key, to) >= 0)
                return 0;
            if ((error = visit(argument, entry.key, entry.value)) < 0)
                return error;
        }
        if (!node_of(copy)->right)
            return 0;
        error = latch(tree, node_of(copy)->right, TIDE_LATCH_SHARED, &leaf);
    }
    return error;
}

static int sweep_leaf(struct btree *tree, tide_buf *leaf, btree_visitor *should_delete,
                      void *argument)
{
    uint16_t slots[TIDE_PAGE_MAX_SLOTS];
    size_t count = 0;
    for (unsigned slot = 1; slot <= tide_page_slot_count(leaf->page); slot++) {
        struct entry entry = node_entry(leaf->page, slot);
        int verdict = should_delete(argument, entry.key, entry.value);
        if (verdict < 0)
            return verdict;
        if (verdict)
            slots[count++] = (uint16_t)slot;
    }
    if (!count)
        return 0;
    tide_change *change;
    int error = begin_change(tree, leaf, &change);
    if (!error)
        error = tide_page_delete(leaf->page, slots, count);
    return end_change(change, error, TIDE_COMMIT_NO_WAIT);
}

/* A split moves entries only to the right, so none can slip behind the sweep. */
int btree_delete_if(struct btree *tree, btree_visitor *should_delete,
                    int (*between_leaves)(void *argument), void *argument)
{
    tide_buf leaf;
    int error = find_leaf(tree, lowest_key, TIDE_LATCH_EXCLUSIVE, &leaf);
    while (!error) {
        uint32_t right = node_of(leaf.page)->right;
        error = sweep_leaf(tree, &leaf, should_delete, argument);
        tide_buf_release(&leaf);
        if (error || !right || (between_leaves && (error = between_leaves(argument))))
            break;
        error = latch(tree, right, TIDE_LATCH_EXCLUSIVE, &leaf);
    }
    return error;
}
