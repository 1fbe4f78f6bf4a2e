// Makes one key of each group of positions. `poolKeys` in src/backends/baseline/attention.ts defines it.
#include "../cache.cuh"
#include "../elements.cuh"

namespace {
// As src/backends/cuda/pooling.ts writes it.
struct pooling {
  kv_cache cache;
  tensor bias, out;
  uint32_t tokens, position, group_size;
};
} // namespace

// A thread takes one column of a group through a running softmax.
KERNEL(pool_keys, ELEMENT_THREADS) {
  const pooling p = read_record<pooling>(given, 0);
  fill_elements(p.out, p.tokens, [&](uint32_t token, uint32_t column) {
    uint32_t end = p.position + token + 1;
    if (end % p.group_size) return 0.0f;
    // Where rows are twice as wide as the result, the previous group's first halves count too.
    uint32_t own_at = p.cache.key_size - p.out.cols, own_first = end - p.group_size;
    uint32_t first = own_at && own_first ? own_first - p.group_size : own_first;
    float peak = -3e38f, sum = 0, total = 0;
    for (uint32_t position = first; position < end; position++) {
      const uint8_t *row = p.cache.row(0, position % p.cache.capacity);
      uint32_t i = position < own_first ? column : own_at + column;
      float score = p.cache.number(row, p.cache.value_at + i) + read<float>(p.bias.row(position % p.group_size) + i);
      float top = larger(peak, score), kept = expf(peak - top), weight = expf(score - top);
      sum = sum * kept + weight * p.cache.number(row, i);
      total = total * kept + weight;
      peak = top;
    }
    return sum / total;
  });
}
