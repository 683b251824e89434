#include "base/isa.h"

#include "base/error.h"

_Atomic tide_isa tp_isa;

/* These tests match the flags that Makefile.am gives each level. */
static tide_isa best_isa(void)
{
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt")) {
        bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
        return has_avx512 ? TIDE_ISA_AVX512 : TIDE_ISA_AVX2;
    }
#endif
    return TIDE_ISA_BASELINE;
}

__attribute__((constructor)) static void choose_isa(void)
{
    tp_isa = best_isa();
}

tide_isa tide_isa_get(void)
{
    return tp_isa;
}

int tide_isa_set(tide_isa isa)
{
    if (isa > best_isa())
        return tide_fail(-ENOTSUP, "this CPU cannot run %s code", tide_isa_name(isa));
    tp_isa = isa;
    return 0;
}

const char *tide_isa_name(tide_isa isa)
{
    static const char *const names[] = {"baseline", "avx2", "avx512"};
    return isa <= TIDE_ISA_AVX512 ? names[isa] : "unknown";
}
