// The Node-API surface. src/backends/native/addon.ts describes it. Each JavaScript thread has its own instance.
#include "cpu.h"
#include "crc32.h"
#include "program.h"
#include "reader.h"
#include <node_api.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PROCESSORS = 64, MAX_READERS = 64, MAX_FILES = 4096, MAX_ARGUMENTS = 1 << 15, MAX_PATH_BYTES = 1 << 15 };

typedef struct {
  platform_file file;
  bool open, bypass_cache;
} open_file;

typedef struct {
  // Written by JavaScript before each call, which is many times quicker than passing values.
  double arguments[MAX_ARGUMENTS];
  region regions[MAX_REGIONS];
  napi_ref views[MAX_REGIONS];
  processor processors[MAX_PROCESSORS];
  reader *readers[MAX_READERS];
  open_file files[MAX_FILES];
} instance;

typedef struct {
  napi_env env;
  napi_callback_info info;
  instance *self;
  arguments a;
} call;

static napi_value number(call *c, double value) {
  napi_value result = NULL;
  napi_create_double(c->env, value, &result);
  return result;
}

static void set_text(napi_env env, napi_value object, const char *key, const char *text) {
  napi_value value;
  if (napi_create_string_utf8(env, text, NAPI_AUTO_LENGTH, &value) == napi_ok)
    napi_set_named_property(env, object, key, value);
}

// Memory and files may go only when no read can still reach them.
static void settle_reads(instance *self) {
  for (size_t i = 0; i < MAX_READERS; i++)
    if (self->readers[i]) reader_settle(self->readers[i]);
}

static napi_value allocate(call *c) {
  size_t bytes = (size_t)next_whole(&c->a, ((uint64_t)1 << OFFSET_BITS) - 1), handle = 1;
  bool huge_pages = next_whole(&c->a, 1);
  while (handle < MAX_REGIONS && c->self->regions[handle].data) handle++;
  if (!require(&c->a, bytes && handle < MAX_REGIONS, "no region is free")) return NULL;
  c->self->regions[handle] = (region){platform_allocate(bytes, huge_pages), bytes};
  return number(c, c->self->regions[handle].data ? (double)handle : 0);
}

static size_t next_region(call *c) {
  size_t handle = (size_t)next_whole(&c->a, MAX_REGIONS - 1);
  require(&c->a, c->self->regions[handle].data, "no such region");
  return handle;
}

static napi_value view(call *c) {
  size_t handle = next_region(c);
  napi_value buffer = NULL;
  region r = c->self->regions[handle];
  if (!require(&c->a, !c->self->views[handle], "a region has only one view")) return NULL;
  bool made = napi_create_external_arraybuffer(c->env, r.data, r.bytes, NULL, NULL, &buffer) == napi_ok &&
              napi_create_reference(c->env, buffer, 1, &c->self->views[handle]) == napi_ok;
  require(&c->a, made, "a region is too large to view");
  return buffer;
}

static napi_value discard(call *c) {
  region r = c->self->regions[next_region(c)];
  if (!c->a.error) require(&c->a, platform_discard(r.data, r.bytes), "the system refused memory");
  return NULL;
}

static napi_value release(call *c) {
  size_t handle = next_region(c);
  if (c->a.error) return NULL;
  settle_reads(c->self);
  napi_value buffer;
  if (c->self->views[handle]) {
    if (napi_get_reference_value(c->env, c->self->views[handle], &buffer) == napi_ok)
      napi_detach_arraybuffer(c->env, buffer);
    napi_delete_reference(c->env, c->self->views[handle]);
    c->self->views[handle] = NULL;
  }
  platform_free(c->self->regions[handle].data, c->self->regions[handle].bytes);
  c->self->regions[handle] = (region){0};
  return NULL;
}

static napi_value instruction_sets(call *c) {
  instruction_set sets[MAX_INSTRUCTION_SETS];
  napi_value list, entry, names, name, usable;
  napi_create_array(c->env, &list);
  for (uint32_t i = 0, count = (uint32_t)cpu_instruction_sets(sets); i < count; i++) {
    napi_create_object(c->env, &entry);
    set_text(c->env, entry, "name", sets[i].kernels->name);
    napi_get_boolean(c->env, sets[i].usable, &usable);
    napi_set_named_property(c->env, entry, "usable", usable);
    napi_create_array(c->env, &names);
    for (uint32_t e = 0; e < sets[i].kernels->encoding_count; e++) {
      napi_create_string_utf8(c->env, sets[i].kernels->encodings[e]->name, NAPI_AUTO_LENGTH, &name);
      napi_set_element(c->env, names, e, name);
    }
    napi_set_named_property(c->env, entry, "encodings", names);
    napi_set_element(c->env, list, i, entry);
  }
  return list;
}

static napi_value core_classes(call *c) {
  uint8_t classes[MAX_CORES];
  napi_value list;
  napi_create_array(c->env, &list);
  for (uint32_t i = 0, count = (uint32_t)platform_core_classes(classes); i < count; i++)
    napi_set_element(c->env, list, i, number(c, classes[i]));
  return list;
}

// Starts a census, or ends it and gives its entries as [name, ranges, nanoseconds].
static napi_value toggle_census(call *c) {
  census *ended = pool_census;
  pool_census = ended ? NULL : calloc(1, sizeof(census));
  napi_value list, entry, name;
  napi_create_array(c->env, &list);
  for (uint32_t i = 0; ended && i < ended->count; i++) {
    napi_create_array(c->env, &entry);
    napi_create_string_utf8(c->env, ended->entries[i].name, NAPI_AUTO_LENGTH, &name);
    napi_set_element(c->env, entry, 0, name);
    napi_set_element(c->env, entry, 1, number(c, (double)ended->entries[i].ranges));
    napi_set_element(c->env, entry, 2, number(c, (double)ended->entries[i].nanoseconds));
    napi_set_element(c->env, list, i, entry);
  }
  free(ended);
  return list;
}

static napi_value available_bytes(call *c) { return number(c, (double)platform_available_bytes()); }

static napi_value start_processor(call *c) {
  instruction_set sets[MAX_INSTRUCTION_SETS];
  size_t count = cpu_instruction_sets(sets), id = 0;
  instruction_set set = sets[next_whole(&c->a, count - 1)];
  size_t threads = (size_t)next_whole(&c->a, MAX_THREADS), fast_threads = (size_t)next_whole(&c->a, threads);
  while (id < MAX_PROCESSORS && c->self->processors[id].pool) id++;
  require(&c->a, set.usable, "this processor cannot run those kernels");
  if (!require(&c->a, threads && id < MAX_PROCESSORS, "no pool is free")) return NULL;
  c->self->processors[id] =
      (processor){set.kernels, pool_create(threads, fast_threads), cpu_reads_once_at_full_speed()};
  require(&c->a, c->self->processors[id].pool, "the system refused to start threads");
  return number(c, (double)id);
}

static processor *next_processor(call *c) {
  processor *cpu = &c->self->processors[next_whole(&c->a, MAX_PROCESSORS - 1)];
  return require(&c->a, cpu->pool, "no such pool") ? cpu : NULL;
}

static napi_value stop_processor(call *c) {
  processor *cpu = next_processor(c);
  if (!cpu) return NULL;
  pool_destroy(cpu->pool);
  cpu->pool = NULL;
  return NULL;
}

// Gives false if the job missed.
static napi_value run_on_processor(call *c, job_function *job) {
  processor *cpu = next_processor(c);
  if (!cpu) return NULL;
  uint64_t mode = cpu_flush_subnormals();
  job(cpu, &c->a);
  cpu_restore_mode(mode);
  napi_value found = NULL;
  napi_get_boolean(c->env, !c->a.missed, &found);
  return found;
}

static napi_value pass_jobs(call *c) {
  napi_value list, name;
  napi_create_array(c->env, &list);
  for (uint32_t i = 0; i < pass_job_count; i++) {
    napi_create_string_utf8(c->env, pass_job_names[i], NAPI_AUTO_LENGTH, &name);
    napi_set_element(c->env, list, i, name);
  }
  return list;
}

static napi_value run_job(call *c) { return run_on_processor(c, run_pass_job); }

// Leaves in the argument list whether a step missed, and then each phase's milliseconds.
static napi_value run_program(call *c) {
  napi_value values[2];
  napi_typedarray_type type;
  size_t count = 2, length = 0;
  void *numbers = NULL;
  bool is_program = napi_get_cb_info(c->env, c->info, &count, values, NULL, NULL) == napi_ok &&
                    napi_get_typedarray_info(c->env, values[1], &type, &length, &numbers, NULL, NULL) == napi_ok &&
                    type == napi_float64_array && length > 0;
  require(&c->a, is_program, "not a program");
  processor *cpu = next_processor(c);
  size_t first = (size_t)next_whole(&c->a, length), end = (size_t)next_whole(&c->a, length);
  uint64_t most_nanoseconds = next_size(&c->a) * (uint64_t)1000000;
  if (c->a.error) return NULL;
  c->a.next = (const double *)numbers + first;
  c->a.end = (const double *)numbers + end;
  double phase_ms[PHASES] = {0};
  uint64_t mode = cpu_flush_subnormals();
  size_t done = run_steps(cpu, &c->a, most_nanoseconds, phase_ms);
  cpu_restore_mode(mode);
  c->self->arguments[0] = c->a.missed;
  memcpy(c->self->arguments + 1, phase_ms, sizeof phase_ms);
  return number(c, (double)done);
}

static napi_value start_reader(call *c) {
  size_t threads = (size_t)next_whole(&c->a, MAX_READER_THREADS), id = 0;
  while (id < MAX_READERS && c->self->readers[id]) id++;
  if (!require(&c->a, threads && id < MAX_READERS, "no reader is free")) return NULL;
  require(&c->a, (c->self->readers[id] = reader_create(threads)), "the system refused to start threads");
  return number(c, (double)id);
}

static reader **next_reader(call *c) {
  reader **r = &c->self->readers[next_whole(&c->a, MAX_READERS - 1)];
  return require(&c->a, *r, "no such reader") ? r : NULL;
}

static napi_value stop_reader(call *c) {
  reader **r = next_reader(c);
  if (!r) return NULL;
  reader_destroy(*r);
  *r = NULL;
  return NULL;
}

static napi_value open_path(call *c) {
  char path[MAX_PATH_BYTES];
  napi_value values[2];
  size_t count = 2, length = 0, id = 0;
  open_file f = {.open = true, .bypass_cache = next_whole(&c->a, 1)};
  bool is_text = napi_get_cb_info(c->env, c->info, &count, values, NULL, NULL) == napi_ok &&
                 napi_get_value_string_utf8(c->env, values[1], path, sizeof path, &length) == napi_ok;
  while (id < MAX_FILES && c->self->files[id].open) id++;
  require(&c->a, is_text && length + 4 < sizeof path && strlen(path) == length, "not a path");
  if (!require(&c->a, id < MAX_FILES, "too many files are open")) return NULL;
  int error = platform_open(path, f.bypass_cache, &f.file);
  if (!error) c->self->files[id] = f;
  return number(c, error ? error : (double)id);
}

static open_file *next_file(call *c) {
  open_file *f = &c->self->files[next_whole(&c->a, MAX_FILES - 1)];
  require(&c->a, f->open, "no such file");
  return f;
}

static napi_value close_file(call *c) {
  open_file *f = next_file(c);
  if (c->a.error) return NULL;
  settle_reads(c->self);
  platform_close(f->file);
  f->open = false;
  return NULL;
}

static napi_value submit_read(call *c) {
  reader **r = next_reader(c);
  open_file *f = next_file(c);
  read_request request = {.file = f->file, .bypass_cache = f->bypass_cache, .ticket = (uint32_t)next_size(&c->a)};
  request.offset = next_whole(&c->a, UINT64_MAX);
  request.bytes = next_size(&c->a);
  request.needed = (size_t)next_whole(&c->a, request.bytes);
  request.into = next_memory(&c->a, request.bytes, 1);
  if (!c->a.error) require(&c->a, reader_submit(*r, request), "out of memory");
  return NULL;
}

// Leaves a ticket and a result in the argument list for each finished read, and returns how many there are.
static napi_value collect_reads(call *c) {
  reader **r = next_reader(c);
  bool wait = next_whole(&c->a, 1);
  if (c->a.error) return NULL;
  size_t count = 0;
  for (read_request done; 2 * count < MAX_ARGUMENTS && reader_collect(*r, wait && !count, &done); count++) {
    c->self->arguments[2 * count] = done.ticket;
    c->self->arguments[2 * count + 1] = (double)done.result;
  }
  return number(c, (double)count);
}

// Returns -1 where there is no faster way than Node's own.
static napi_value checksum(call *c) {
  size_t count = next_size(&c->a);
  const uint8_t *bytes = next_memory(&c->a, count, 1);
  uint32_t crc;
  return c->a.error ? NULL : number(c, crc32_of(bytes, count, &crc) ? (double)crc : -1);
}

typedef struct {
  const char *name;
  napi_value (*function)(call *c);
  job_function *job;
} export;

#define FUNCTION(name) {#name, name, NULL},
#define JOB(name) {#name, NULL, name##_job},
// clang-format off
static const export exports_table[] = {
    FUNCTION(allocate) FUNCTION(view) FUNCTION(discard) FUNCTION(toggle_census) FUNCTION(release) FUNCTION(checksum)
    FUNCTION(core_classes) FUNCTION(available_bytes)
    FUNCTION(instruction_sets) FUNCTION(start_processor) FUNCTION(stop_processor)
    FUNCTION(pass_jobs) FUNCTION(run_job) FUNCTION(run_program) EACH_OTHER_JOB(JOB)
    FUNCTION(start_reader) FUNCTION(stop_reader) FUNCTION(open_path) FUNCTION(close_file)
    FUNCTION(submit_read) FUNCTION(collect_reads)};
// clang-format on

// Every export takes the number of entries that were written to the argument list.
static napi_value dispatch(napi_env env, napi_callback_info info) {
  call c = {.env = env, .info = info};
  napi_value first, result = NULL;
  size_t given = 1;
  uint32_t count = 0;
  void *data = NULL, *self = NULL;
  napi_get_cb_info(env, info, &given, &first, NULL, &data);
  napi_get_instance_data(env, &self);
  const export *target = data;
  c.self = self;
  if (require(&c.a, napi_get_value_uint32(env, first, &count) == napi_ok && count <= MAX_ARGUMENTS, "not a count")) {
    c.a = (arguments){c.self->arguments, c.self->arguments + count, c.self->regions, NULL, false};
    result = target->job ? run_on_processor(&c, target->job) : target->function(&c);
  }
  if (c.a.error) napi_throw_range_error(env, target->name, c.a.error);
  return result;
}

static void destroy_instance(napi_env env, void *data, void *hint) {
  (void)hint;
  instance *self = data;
  for (size_t i = 0; i < MAX_READERS; i++)
    if (self->readers[i]) reader_destroy(self->readers[i]);
  for (size_t i = 0; i < MAX_PROCESSORS; i++)
    if (self->processors[i].pool) pool_destroy(self->processors[i].pool);
  for (size_t i = 0; i < MAX_FILES; i++)
    if (self->files[i].open) platform_close(self->files[i].file);
  for (size_t i = 0; i < MAX_REGIONS; i++) {
    if (self->views[i]) napi_delete_reference(env, self->views[i]);
    if (self->regions[i].data) platform_free(self->regions[i].data, self->regions[i].bytes);
  }
  free(self);
}

NAPI_MODULE_INIT() {
  instance *self = calloc(1, sizeof *self);
  napi_value buffer, function;
  if (!self || napi_set_instance_data(env, self, destroy_instance, NULL) != napi_ok ||
      napi_create_external_arraybuffer(env, self->arguments, sizeof self->arguments, NULL, NULL, &buffer) != napi_ok) {
    napi_throw_error(env, NULL, "the addon could not start");
    return NULL;
  }
  napi_set_named_property(env, exports, "argument_list", buffer);
  for (const export *e = exports_table; e < exports_table + sizeof exports_table / sizeof *e; e++) {
    napi_create_function(env, e->name, NAPI_AUTO_LENGTH, dispatch, (void *)e, &function);
    napi_set_named_property(env, exports, e->name, function);
  }
  return exports;
}
