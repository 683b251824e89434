#ifndef TIDEPOOL_BASE_PROCESS_H
#define TIDEPOOL_BASE_PROCESS_H

/* Differs in the child of a fork(). An object notes it when made, to notice that it was inherited.
 */
extern unsigned tp_process_generation __attribute__((visibility("hidden")));

#endif
