// Products with few tokens, for integers of one, two and four bits with one scale for a group.
constexpr int LANES = 2;
#include "../few_tokens.cuh"

FAMILY(few_bits, q2_0, q1_0, int4_bf16, int4_f16, int4_f32)
