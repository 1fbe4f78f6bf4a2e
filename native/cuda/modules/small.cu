// Products with few tokens, for the encodings of smaller GGUF files.
constexpr int LANES = 2;
#include "../few_tokens_mma.cuh"

MMA_FAMILY(small, q2_k, q3_k, iq4_xs, iq4_nl)
