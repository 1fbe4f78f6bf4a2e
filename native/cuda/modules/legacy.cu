// Products with few tokens, for ggml's blocks of 32.
constexpr int LANES = 2;
#include "../few_tokens_mma.cuh"

MMA_FAMILY(legacy, q4_0, q4_1, q5_0, q5_1, mxfp4)
