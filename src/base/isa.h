/* CPU dispatch. A file in kernel_sources is compiled once for each instruction set:
 *
 *     DECLARE_KERNEL(size_t, tp_count, const void *bytes);     in a header
 *     size_t KERNEL(tp_count)(const void *bytes) { ... }       in the kernel's source
 *     DISPATCH(tp_count)(bytes);                               anywhere else
 */
#ifndef TIDEPOOL_BASE_ISA_H
#define TIDEPOOL_BASE_ISA_H

#include <stdatomic.h>
#include <tidepool/base.h>

extern _Atomic tide_isa tp_isa __attribute__((visibility("hidden")));

#define KERNEL(name)             KERNEL_EXPAND(name, KERNEL_ISA)
#define KERNEL_EXPAND(name, isa) KERNEL_PASTE(name, isa)
#define KERNEL_PASTE(name, isa)  name##_##isa

#ifdef __x86_64__

#define DECLARE_KERNEL(result, name, ...)                                                          \
    result name##_baseline(__VA_ARGS__);                                                           \
    result name##_avx2(__VA_ARGS__);                                                               \
    result name##_avx512(__VA_ARGS__)

#define ISA_IS(isa) (atomic_load_explicit(&tp_isa, memory_order_relaxed) == (isa))
#define DISPATCH(name)                                                                             \
    (ISA_IS(TIDE_ISA_AVX512) ? name##_avx512                                                       \
     : ISA_IS(TIDE_ISA_AVX2) ? name##_avx2                                                         \
                             : name##_baseline)

#else

#define DECLARE_KERNEL(result, name, ...) result name##_baseline(__VA_ARGS__)
#define DISPATCH(name)                    name##_baseline

#endif

#endif
