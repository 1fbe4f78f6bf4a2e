// Products of either kind of matrix, for the jobs that run them: `multiply` and `experts`.
#pragma once
#include "jobs.h"

// Rows of input for vector-quantised matrices, and their tables where those are kept.
typedef struct {
  const lookup_kernels *kernels;
  codebooks books;
  int planes;
  tensor x, tables;
  size_t runs;
} lookup_input;

typedef struct {
  vq_matrix weights;
  lookup_input input;
  const int32_t *selection;
  tensor out;
  // How it is cut into units of work, and which of its job's units those are.
  size_t part_blocks, start, end;
} lookup_product;

typedef struct {
  bool is_vq;
  union {
    product plain;
    lookup_product lookup;
  };
} any_product;

// The most products in one job.
enum { MAX_PRODUCTS = 1024 };

// Reads a matrix's encoding and size.
any_product next_product_shape(const processor *cpu, arguments *a);
vq_matrix next_vq_shape(arguments *a);
// Reads the input, the selection and the output, and checks them against the shape.
void next_operands(const processor *cpu, arguments *a, any_product *p);
void next_lookup_operands(const processor *cpu, arguments *a, lookup_product *p);
// Reads a matrix that is not vector-quantised, with its address.
matrix next_matrix(const processor *cpu, arguments *a);
// Points a product at its weights.
void find_weights(arguments *a, any_product *p, double address);
uint64_t weight_bytes(const any_product *p);
size_t quantized_words(size_t cols, int planes);

// Products that are gathered in the pool's shared scratch, and then run as one job.
typedef struct {
  const processor *cpu;
  size_t plain, lookups, cost;
} product_list;

void add_product(product_list *list, const any_product *p);
void run_products(const product_list *list);
void run_lookups(const processor *cpu, lookup_product *products, size_t count);
