#if defined(__x86_64__)
#include "../shared/target.h"
#include <immintrin.h>

BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512vbmi")
#define HAS_VBMI 1
#include "vector.h"
#include "../shared/kernels.h"
END_TARGET

const kernel_table avx512_vbmi_kernels = KERNEL_TABLE("avx512+vnni+vbmi");
#endif
