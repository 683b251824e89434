/* A crash-safe ledger on pool.h alone, with its own page format and its own log.
 * docs/embedding.md walks through it.
 *
 * A book is a relation whose main fork holds account balances. Create, extend, truncate and drop
 * books with the pool's own calls: the log hooks see them all. Every call is thread-safe. */
#ifndef LEDGER_H
#define LEDGER_H

#include <tidepool/pool.h>

#define LEDGER_ACCOUNTS_PER_BLOCK 510

struct ledger;

/* Opens an absolute `dir`, and recovers it. The options must name an `io`. */
int ledger_open(const char *dir, tide_pool_options options, struct ledger **out);
/* No page may be held. Frees the ledger even if its last checkpoint fails: the journal still has
 * every transfer. */
int ledger_close(struct ledger *ledger);

tide_pool *ledger_pool(struct ledger *ledger);

/* Durable on return, along with every create and extend before it. */
int ledger_transfer(struct ledger *ledger, tide_rel *book, uint32_t from, uint32_t to,
                    int64_t amount);
int ledger_balance(tide_rel *book, uint32_t account, int64_t *out);

#endif
