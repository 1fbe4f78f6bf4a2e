// Takes the grids of the IQ encodings from JavaScript, which has the only copy of them.
#include "jobs.h"

point_grid point_grids[GRID_KINDS];

// Every pool is given the same grids, so a kernel that runs meanwhile in another sees no change.
void set_grid_job(const processor *cpu, arguments *a) {
  (void)cpu;
  point_grid *grid = &point_grids[next_whole(a, GRID_KINDS - 1)];
  for (size_t i = 0, count = (size_t)next_whole(a, MAX_GRID_POINTS); i < count; i++) {
    uint32_t word = (uint32_t)next_whole(a, 0x0f0f0f0f), pairs = word | word >> 4;
    if (a->error) return;
    grid->words[i] = word;
    grid->bytes[0][i] = (uint8_t)pairs;
    grid->bytes[1][i] = (uint8_t)(pairs >> 16);
  }
}
