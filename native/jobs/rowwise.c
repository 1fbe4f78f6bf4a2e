// Jobs whose unit is one row of their output.
#include "jobs.h"
#include <math.h>
#include <string.h>

typedef struct row_job row_job;
typedef void row_function(const row_job *j, size_t row);

struct row_job {
  const kernel_table *kernels;
  row_function *run;
  tensor x, y, z, out;
  const int32_t *indices;
  size_t width, option;
  float first, second;
  gate_function gate;
};

static void run_rows(const void *job, size_t begin, size_t end, void *scratch) {
  (void)scratch;
  const row_job *j = job;
  for (size_t row = begin; row < end; row++) j->run(j, row);
}

// `effort` is the cost of one output number, in bytes of memory traffic.
static void each_row(const processor *cpu, arguments *a, row_job *j, bool shapes_agree, row_function *run,
                     size_t effort) {
  j->kernels = cpu->kernels;
  j->run = run;
  if (require(a, shapes_agree && j->out.rows, "shapes differ"))
    pool_run(cpu->pool, run_rows, j, j->out.rows, effort * j->out.cols);
}

// Reads the input and the output that every job here begins with.
static row_job next_row_job(arguments *a) {
  row_job j = {.x = next_tensor(a)};
  j.out = next_tensor(a);
  return j;
}

static bool keeps_shape(const row_job *j) { return has_shape(j->out, j->x.rows, j->x.cols); }

static void norm_row(const row_job *j, size_t row) {
  for (size_t at = 0; at < j->x.cols; at += j->width)
    j->kernels->rms_norm(row_of(j->x, row) + at, j->y.data + at % j->y.cols, j->first, j->width,
                         row_of(j->out, row) + at);
}

void norm_job(const processor *cpu, arguments *a) {
  row_job j = next_row_job(a);
  j.y = next_tensor(a);
  j.width = next_size(a);
  j.first = (float)next_number(a);
  bool agree = keeps_shape(&j) && j.width && j.y.rows == 1 && j.x.cols % j.width == 0 && j.y.cols % j.width == 0;
  each_row(cpu, a, &j, agree, norm_row, 4);
}

static void mix_row(const row_job *j, size_t row) {
  j->kernels->mix(row_of(j->x, row), j->first, row_of(j->y, row % j->y.rows), j->second, j->x.cols,
                  row_of(j->out, row));
}

void mix_job(const processor *cpu, arguments *a) {
  row_job j = next_row_job(a);
  j.y = next_tensor(a);
  j.first = (float)next_number(a);
  j.second = (float)next_number(a);
  each_row(cpu, a, &j, keeps_shape(&j) && j.y.cols == j.x.cols, mix_row, 4);
}

gate_function next_gate(arguments *a) {
  gate_function f = {.kind = (gate_kind)next_whole(a, GATE_KINDS - 1)};
  f.first = (float)next_number(a);
  f.second = (float)next_number(a);
  require(a, f.first > 0 && f.second > 0, "a gate's parameters are not above 0");
  return f;
}

static void gate_row(const row_job *j, size_t row) {
  j->kernels->gate(j->gate, row_of(j->y, row), j->y.cols == 1, row_of(j->x, row), j->x.cols, row_of(j->out, row));
}

void gate_job(const processor *cpu, arguments *a) {
  row_job j = next_row_job(a);
  j.y = next_tensor(a);
  j.gate = next_gate(a);
  each_row(cpu, a, &j, keeps_shape(&j) && j.y.rows == j.x.rows && (j.y.cols == j.x.cols || j.y.cols == 1), gate_row, 6);
}

static void rotate_row(const row_job *j, size_t row) {
  size_t pairs = j->x.cols / 2;
  for (size_t at = 0; at < j->out.cols; at += j->width)
    j->kernels->rotate(row_of(j->out, row) + at, row_of(j->x, row), row_of(j->x, row) + pairs, pairs, j->option);
}

void rotate_job(const processor *cpu, arguments *a) {
  row_job j = next_row_job(a);
  j.width = next_size(a);
  j.option = (size_t)next_whole(a, 1);
  bool agree = j.x.rows == j.out.rows && j.width && (j.out.cols - 1) % j.width + 1 >= j.x.cols;
  each_row(cpu, a, &j, agree, rotate_row, 2);
}

static void soft_cap_row(const row_job *j, size_t row) {
  j->kernels->soft_cap(row_of(j->x, row), j->first, j->x.cols, row_of(j->out, row));
}

void soft_cap_job(const processor *cpu, arguments *a) {
  row_job j = next_row_job(a);
  j.first = (float)next_number(a);
  require(a, j.first > 0, "a number is out of range");
  each_row(cpu, a, &j, keeps_shape(&j), soft_cap_row, 16);
}

static void center_row(const row_job *j, size_t row) {
  const float *x = row_of(j->x, row);
  double sum = 0;
  for (size_t i = 0; i < j->x.cols; i++) sum += x[i];
  double mean = sum / (double)j->x.cols;
  for (size_t i = 0; i < j->x.cols; i++) row_of(j->out, row)[i] = (float)(x[i] - mean);
}

void center_job(const processor *cpu, arguments *a) {
  row_job j = next_row_job(a);
  each_row(cpu, a, &j, keeps_shape(&j), center_row, 32);
}

static void agreement_row(const row_job *j, size_t row) {
  size_t width = j->x.cols / j->out.cols;
  for (size_t run = 0; run < j->out.cols; run++) {
    const float *x = row_of(j->x, row) + run * width, *y = row_of(j->y, row) + run * width;
    double sum = 0;
    for (size_t i = 0; i < width; i++) sum += (double)x[i] * y[i];
    double root = sqrt(fmax(fabs(sum) / sqrt((double)width), 1e-6));
    // Zero and NaN stay as they are.
    row_of(j->out, row)[run] = (float)(sum > 0 ? root : sum < 0 ? -root : sum);
  }
}

void agreement_job(const processor *cpu, arguments *a) {
  row_job j = next_row_job(a);
  j.y = next_tensor(a);
  bool agree = j.out.rows == j.x.rows && j.out.cols && j.x.cols % j.out.cols == 0 && has_shape(j.y, j.x.rows, j.x.cols);
  each_row(cpu, a, &j, agree, agreement_row, agree ? 16 * j.x.cols / j.out.cols : 0);
}

static void decay_row(const row_job *j, size_t row) {
  j->kernels->decay(row_of(j->x, row), j->y.data, j->z.data, j->first, j->x.cols, row_of(j->out, row));
}

void decay_job(const processor *cpu, arguments *a) {
  row_job j = next_row_job(a);
  j.y = next_tensor(a);
  j.z = next_tensor(a);
  j.first = (float)next_number(a);
  each_row(cpu, a, &j, keeps_shape(&j) && has_shape(j.y, 1, j.x.cols) && has_shape(j.z, 1, j.x.cols), decay_row, 16);
}

static void blend_row(const row_job *j, size_t row) {
  j->kernels->blend(row_of(j->x, row), j->x.cols / j->y.cols, j->y.data, j->first, j->y.cols, row_of(j->out, row));
}

void blend_job(const processor *cpu, arguments *a) {
  row_job j = next_row_job(a);
  j.y = next_tensor(a);
  j.first = (float)next_number(a);
  bool agree = j.y.rows == 1 && j.y.cols && j.x.cols % j.y.cols == 0 && has_shape(j.out, j.x.rows, j.y.cols);
  each_row(cpu, a, &j, agree, blend_row, agree ? 4 * j.x.cols / j.y.cols : 0);
}

static void combine_row(const row_job *j, size_t row) {
  const float *weight = row_of(j->y, row);
  for (size_t to = 0; to < j->out.cols; to += j->width) {
    float *out = row_of(j->out, row) + to;
    memset(out, 0, j->width * sizeof *out);
    for (size_t from = 0; from < j->x.cols; from += j->width)
      j->kernels->mix(out, 1, row_of(j->x, row) + from, *weight++, j->width, out);
  }
}

void combine_job(const processor *cpu, arguments *a) {
  row_job j = next_row_job(a);
  j.width = next_size(a);
  j.y = next_tensor(a);
  bool agree = j.out.rows == j.x.rows && j.width && j.x.cols % j.width == 0 && j.out.cols % j.width == 0 &&
               has_shape(j.y, j.x.rows, j.x.cols / j.width * (j.out.cols / j.width));
  each_row(cpu, a, &j, agree, combine_row, agree ? 4 * j.x.cols / j.width : 0);
}

enum { MAX_STREAMS = 16, MAX_SINKHORN_ROUNDS = 1000 };

// Divides each of n lines by its sum. A line starts `apart` from the last, and has its numbers `step` apart.
static void divide_lines(double *matrix, size_t n, size_t apart, size_t step, double epsilon) {
  for (double *line = matrix; line < matrix + n * apart; line += apart) {
    double sum = epsilon;
    for (size_t i = 0; i < n; i++) sum += line[i * step];
    for (size_t i = 0; i < n; i++) line[i * step] /= sum;
  }
}

static void sinkhorn(double *matrix, size_t n, size_t rounds, double epsilon) {
  for (double *row = matrix; row < matrix + n * n; row += n) {
    double peak = -INFINITY;
    for (size_t i = 0; i < n; i++) peak = fmax(peak, row[i]);
    for (size_t i = 0; i < n; i++) row[i] = exp(row[i] - peak);
  }
  divide_lines(matrix, n, n, 1, 0);
  for (size_t i = 0; i < n * n; i++) matrix[i] += epsilon;
  for (size_t round = 0; round < rounds; round++) {
    if (round) divide_lines(matrix, n, n, 1, epsilon);
    divide_lines(matrix, n, 1, n, epsilon);
  }
}

static void weigh_streams_row(const row_job *j, size_t row) {
  size_t n = j->width;
  double z[MAX_STREAMS * (MAX_STREAMS + 2)];
  float *out = row_of(j->out, row);
  for (size_t i = 0; i < j->x.cols; i++) z[i] = (double)row_of(j->x, row)[i] * j->y.data[i] + j->z.data[i];
  for (size_t i = 0; i < n; i++) out[i] = (float)(1 / (1 + exp(-z[i])) + j->first);
  if (j->x.cols == n) return;
  for (size_t i = n; i < 2 * n; i++) out[i] = (float)(2 / (1 + exp(-z[i])));
  sinkhorn(z + 2 * n, n, j->option, j->first);
  for (size_t i = 0; i < n * n; i++) out[2 * n + i] = (float)z[2 * n + i % n * n + i / n];
}

void weigh_streams_job(const processor *cpu, arguments *a) {
  row_job j = next_row_job(a);
  j.y = next_tensor(a);
  j.z = next_tensor(a);
  j.width = (size_t)next_whole(a, MAX_STREAMS);
  j.option = (size_t)next_whole(a, MAX_SINKHORN_ROUNDS);
  j.first = (float)next_number(a);
  require(a, j.option, "a number is out of range");
  bool agree = keeps_shape(&j) && has_shape(j.y, 1, j.x.cols) && has_shape(j.z, 1, j.x.cols) &&
               (j.x.cols == j.width || j.x.cols == j.width * (j.width + 2));
  each_row(cpu, a, &j, agree, weigh_streams_row, 32 * j.option);
}

static void sum_row(const row_job *j, size_t row) {
  float *out = row_of(j->out, row);
  memset(out, 0, j->out.cols * sizeof *out);
  for (size_t i = 0; i < j->y.cols; i++)
    j->kernels->mix(out, 1, row_of(j->x, index_below(j->indices[row * j->y.cols + i], j->x.rows)), row_of(j->y, row)[i],
                    j->out.cols, out);
}

void sum_rows_job(const processor *cpu, arguments *a) {
  row_job j = next_row_job(a);
  j.y = next_tensor(a);
  j.indices = next_indices(a, &j.width, j.x.rows);
  bool agree = j.out.cols == j.x.cols && j.y.rows == j.out.rows && j.width == j.y.rows * j.y.cols;
  each_row(cpu, a, &j, agree, sum_row, 4 * j.y.cols);
}
