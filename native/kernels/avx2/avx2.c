#if defined(__x86_64__)
#include "../shared/target.h"
#include <immintrin.h>

BEGIN_TARGET("avx2,fma,f16c")
#define HAS_VNNI 0
#include "vector.h"
#include "../shared/kernels.h"
END_TARGET

const kernel_table avx2_kernels = KERNEL_TABLE("avx2");
#endif
