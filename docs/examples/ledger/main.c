/* Moves 10 from the first account to the last one, and exits without closing, as a crash would.
 * The next run recovers the transfer from the journal. */
#include "ledger.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define BOOK_BLOCKS  4
#define LAST_ACCOUNT (BOOK_BLOCKS * LEDGER_ACCOUNTS_PER_BLOCK - 1)

static void check(int error)
{
    if (error) {
        fprintf(stderr, "ledger: %s\n", tide_last_error());
        _exit(1);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] != '/') {
        fprintf(stderr, "usage: %s /ABSOLUTE/DIR\n", argv[0]);
        return 2;
    }
    tide_io *io;
    check(tide_io_open(TIDE_IO_AUTO, &io));
    tide_pool_options options = TIDE_POOL_OPTIONS_INIT;
    options.io = io;
    struct ledger *ledger;
    check(ledger_open(argv[1], options, &ledger));

    tide_rel *book;
    tide_relid id = {TIDE_DEFAULT_TABLESPACE, 1, 100};
    check(tide_rel_ensure(ledger_pool(ledger), id, TIDE_FORK_MAIN, &book));
    check(tide_rel_extend_to(book, TIDE_FORK_MAIN, BOOK_BLOCKS));
    check(ledger_transfer(ledger, book, 0, LAST_ACCOUNT, 10));

    int64_t first, last;
    check(ledger_balance(book, 0, &first));
    check(ledger_balance(book, LAST_ACCOUNT, &last));
    printf("balances: %" PRId64 " and %" PRId64 "\n", first, last);
    fflush(stdout);
    _exit(0);
}
