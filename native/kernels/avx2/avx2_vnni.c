#if defined(__x86_64__)
#include "../shared/target.h"
#include <immintrin.h>

BEGIN_TARGET("avx2,fma,f16c,avxvnni")
#define HAS_VNNI 1
#include "vector.h"
#include "../shared/kernels.h"
END_TARGET

const kernel_table avx2_vnni_kernels = KERNEL_TABLE("avx2+vnni");
#endif
