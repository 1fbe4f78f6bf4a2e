#include "vector.h"
#include "../shared/kernels.h"

const kernel_table portable_kernels = KERNEL_TABLE("portable");
