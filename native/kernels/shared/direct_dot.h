// For instruction sets whose `dot_step` adds straight into 32-bit sums, so that there is nothing to widen.
#pragma once

INLINE vint dot_begin(vint carry, code_range codes) {
  (void)codes;
  return carry;
}

INLINE vint dot_end(vint carry, vint sums, code_range codes) {
  (void)carry, (void)codes;
  return sums;
}
