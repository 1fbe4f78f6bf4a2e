// Every kernel, for the instruction set whose vector.h was included before this file.
#pragma once
#include "functions.h"
#include "blocks.h"
#include "pack.h"
#include "pack_columns.h"
#include "quantize.h"
#include "one_token.h"
#include "few_tokens.h"
#include "tiles.h"
#include "encode.h"
#include "screen.h"
#include "lookup_tables.h"
#include "lookup_sums.h"
#include "lookup_tokens.h"
#include "rowwise.h"
#include "recurrence.h"
#include "attention.h"
#include "beam_search.h"

#include "../encodings/floats.h"
#include "../encodings/legacy.h"
#include "../encodings/k_quants.h"
#include "../encodings/nibble_tables.h"
#include "../encodings/scaled.h"
#include "../encodings/grids.h"
#include "../encodings/fp8.h"
#include "../encodings/few_bits.h"
#include "../encodings/nvfp4.h"
#include "../encodings/int4.h"

static const encoding *const encodings[] = {
    &f32,     &f16,    &bf16,  &q8_0,         &q4_0,        &q4_1,      &q5_0,        &q5_1,    &q2_k,    &q3_k,
    &q4_k,    &q5_k,   &q6_k,  &iq4_nl,       &iq4_xs,      &mxfp4,     &mxfp4_pairs, &q8g,     &q4g,     &q3g,
    &fp8_128, &fp8_32, &fp8_4, &iq1_s,        &iq1_m,       &iq2_xxs,   &iq2_xs,      &iq2_s,   &iq3_xxs, &iq3_s,
    &q2_0,    &q1_0,   &nvfp4, &nvfp4_scaled, &nvfp4_pairs, &int4_bf16, &int4_f16,    &int4_f32};

#define KERNEL_TABLE(label)                                                                                            \
  {                                                                                                                    \
      .name = label,                                                                                                   \
      .encodings = encodings,                                                                                          \
      .encoding_count = sizeof encodings / sizeof *encodings,                                                          \
      .pack = pack_panel,                                                                                              \
      .pack_columns = pack_columns,                                                                                    \
      .encode = encode_panel,                                                                                          \
      .quantize = quantize_row,                                                                                        \
      .multiply_tiles = multiply_tiles,                                                                                \
      .sum_panel = sum_panel,                                                                                          \
      .screen_panel = screen_panel,                                                                                    \
      .rotate_for_screen = rotate_for_screen,                                                                          \
      .screen_dots = screen_dots,                                                                                      \
      .lookups = {pack_block, tabulate_run, add_run, sum_together, scale_rows},                                        \
      .rms_norm = rms_norm,                                                                                            \
      .mix = mix,                                                                                                      \
      .gate = apply_gate,                                                                                              \
      .soft_cap = soft_cap,                                                                                            \
      .rotate = rotate,                                                                                                \
      .decay = decay,                                                                                                  \
      .blend = blend,                                                                                                  \
      .to_halves = to_halves,                                                                                          \
      .convolve = convolve,                                                                                            \
      .delta_rule = advance_strip,                                                                                     \
      .pool_group = pool_group,                                                                                        \
      .attend_run = attend_run,                                                                                        \
      .index_run = index_run,                                                                                          \
      .prepare_search = prepare_search,                                                                                \
      .search_codebooks = search_codebooks,                                                                            \
      .scan = scan,                                                                                                    \
  }
