/* A random workload of every kind of change, and a model of the states that it takes a store
 * through. After a crash the store must be in one of them, no older than the last acknowledged. */
#ifndef TIDEPOOL_TESTS_STORE_MODEL_H
#define TIDEPOOL_TESTS_STORE_MODEL_H

#include "tests/store/fixture.h"

#define MODEL_RELATIONS 4
#define MODEL_BLOCKS    24
#define MODEL_STATES    256

struct model_state {
    struct model_relation {
        uint32_t exists; /* Not a bool, which would leave padding. */
        uint32_t nblocks;
        uint64_t digests[MODEL_BLOCKS]; /* 0 for a new page, and past the end. */
    } relations[MODEL_RELATIONS];
};

/* It holds no pointer, so it can be shared with a process that gets killed. */
struct model {
    struct random random;
    /* Two counts that only grow: the last state known to be durable, and the last that may be. */
    _Atomic uint64_t acknowledged, attempted;
    struct model_state states[MODEL_STATES]; /* A ring. */
};

void model_start(struct model *model, uint64_t stream);

enum model_action {
    MODEL_FLUSH,
    MODEL_CHECKPOINT,
    MODEL_FILL_LOG,
    MODEL_DROP,
    MODEL_TRUNCATE,
    MODEL_DROP_DATABASE,
    MODEL_GROW,
    MODEL_CHANGE,
};

/* Does one thing to the store, with random relations and pages. */
int model_act(struct model *model, tide_store *store, enum model_action action);

/* Does one random thing. */
int model_step(struct model *model, tide_store *store);

/* Fails the test unless the store is in a state that the model allows, and goes on from there.
 * Returns an error if the store cannot be read. */
int model_check(struct model *model, tide_store *store);

#endif
