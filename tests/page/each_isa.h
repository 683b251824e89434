#ifndef TIDEPOOL_TESTS_PAGE_EACH_ISA_H
#define TIDEPOOL_TESTS_PAGE_EACH_ISA_H

#include <tidepool/base.h>

/* Runs the next statement at each instruction-set level that the CPU has, ending at the best. */
#define FOR_EACH_ISA(isa)                                                                          \
    for (tide_isa isa = TIDE_ISA_BASELINE; (isa) <= TIDE_ISA_AVX512 && tide_isa_set(isa) == 0;     \
         (isa)++)

#endif
