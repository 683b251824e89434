#ifndef TIDEPOOL_BASE_PROCESS_H
#define TIDEPOOL_BASE_PROCESS_H

/* Differs in the child of a fork(). By it an object can tell that it was inherited. */
extern unsigned tp_process_generation __attribute__((visibility("hidden")));

#endif
