/* The simulated disk's files and directories. Each has what readers see, what is durable, and the
 * unsynced changes that lead from one to the other. The caller keeps threads apart. */
#ifndef TIDEPOOL_TESTS_SIM_NODE_H
#define TIDEPOOL_TESTS_SIM_NODE_H

#include "tests/support/harness.h"

struct sim_node;

/* The result has one reference. */
struct sim_node *sim_node_create(bool is_directory);
struct sim_node *sim_node_hold(struct sim_node *node);
void sim_node_release(struct sim_node *node);

bool sim_node_is_directory(const struct sim_node *node);
bool sim_node_is_linked(const struct sim_node *node);

uint64_t sim_node_bytes(const struct sim_node *file);
/* Returns the bytes read. */
size_t sim_node_read(struct sim_node *file, uint64_t offset, void *out, size_t bytes);
void sim_node_write(struct sim_node *file, uint64_t offset, const void *data, size_t bytes);
void sim_node_resize(struct sim_node *file, uint64_t bytes);

struct sim_node *sim_node_find(struct sim_node *directory, const char *name);
/* One atomic change: removes `old_name`, and points `new_name` at `child`. Either may be NULL. */
void sim_node_relink(struct sim_node *directory, const char *old_name, const char *new_name,
                     struct sim_node *child);

struct sim_listing {
    size_t count;
    struct sim_listed {
        char *name;
        bool is_directory;
    } * entries;
};

struct sim_listing sim_node_list(struct sim_node *directory);
void sim_listing_free(struct sim_listing *listing);

void sim_node_sync(struct sim_node *node);
/* Unsynced writes stay visible, but will never be durable. */
void sim_node_fail_sync(struct sim_node *node);
/* Leaves what survives a power cut, here and below. Without `random`, that is only the durable. */
void sim_node_lose_power(struct sim_node *node, struct random *random);

void *sim_allocate(size_t bytes); /* Zeros; fails the test rather than return NULL. */
char *sim_copy_text(const char *text);

#endif
