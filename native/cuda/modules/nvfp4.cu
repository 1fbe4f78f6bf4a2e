// Products with few tokens, for the forms of NVFP4.
constexpr int LANES = 2;
#include "../few_tokens.cuh"

FAMILY(nvfp4, nvfp4, nvfp4_scaled, nvfp4_pairs)
