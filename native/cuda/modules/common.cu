// Products with few tokens, for the encodings that most GGUF files mix.
constexpr int LANES = 2;
#include "../few_tokens_mma.cuh"

MMA_FAMILY(common, q4_k, q6_k, q8_0, q5_k, f32)
