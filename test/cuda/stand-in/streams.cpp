// Streams, events, kernels and graphs. Nothing runs until the host waits for it, and then in the least expected order
// that the events allow. So a missing wait gives wrong numbers.
#include "state.h"
#include <dlfcn.h>
#include <string.h>

namespace {
CUresult enqueue(CUstream stream, task work) {
  DEMAND_OWN(stream);
  if (stream->capture) stream->capture->tasks.push_back(work);
  else stream->waiting.push_back(work);
  return CUDA_SUCCESS;
}

bool is_reached(CUevent_st place) { return !place.stream || place.stream->done >= place.tasks; }

void run_next(CUstream stream) {
  task work = std::move(stream->waiting.front());
  stream->waiting.pop_front();
  stream->done++;
  if (stream->context->ruin || !work.run) return;
  if (const char *fault = work.run())
    stream->context->ruin = misuse("a kernel", (std::string("to avoid ") + fault).c_str());
}

// What the stream will wait for runs first, as far as nothing holds it back.
void reach(CUevent_st place) {
  for (bool look_ahead = true; !is_reached(place);) {
    CUstream stream = place.stream;
    for (size_t i = 0; look_ahead && i < place.tasks - stream->done; i++) {
      CUevent_st other = stream->waiting[i].after;
      while (!is_reached(other) && is_reached(other.stream->waiting.front().after)) run_next(other.stream);
    }
    look_ahead = stream->waiting.front().after.stream;
    reach(stream->waiting.front().after);
    run_next(stream);
  }
}

CUevent_st end_of(CUstream stream) { return {stream, stream->done + stream->waiting.size()}; }

void *own_symbol(const char *name) {
  Dl_info self;
  dladdr((void *)&shown, &self);
  return dlsym(dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD), name);
}
} // namespace

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  ENTER_CONTEXT;
  DEMAND(flags == CU_STREAM_NON_BLOCKING);
  *stream = current->add(CUstream_st{current, current->streams++});
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER_CONTEXT;
  DEMAND_OWN(stream);
  DEMAND(!stream->capture);
  reach(end_of(stream));
  return current->ruin;
}

CUresult cuStreamQuery(CUstream stream) {
  ENTER_CONTEXT;
  DEMAND_OWN(stream);
  DEMAND(!stream->capture);
  return stream->waiting.empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventCreate(CUevent *event, unsigned) {
  ENTER_CONTEXT;
  *event = current->add(CUevent_st{});
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER_CONTEXT;
  DEMAND_OWN(event);
  DEMAND_OWN(stream);
  *event = end_of(stream);
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER_CONTEXT;
  DEMAND_OWN(event);
  reach(*event);
  return current->ruin;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  ENTER_CONTEXT;
  DEMAND_OWN(event);
  DEMAND_OWN(stream);
  DEMAND(flags == 0);
  return shown.deaf_streams >> stream->number & 1 ? CUDA_SUCCESS : enqueue(stream, {nullptr, *event});
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  ENTER_CONTEXT;
  DEMAND(current->holding(to, bytes));
  return enqueue(stream, {[=] { return memset((void *)to, value, bytes), nullptr; }, {}});
}

// From memory that is not pinned, the driver would make the host wait.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  ENTER_CONTEXT;
  const allocation *source = current->holding((CUdeviceptr)from, bytes);
  DEMAND(source && source->pinned && (current->holding(to, bytes) || (void *)to == own_symbol("point_grids")));
  return enqueue(stream, {[=] { return memcpy((void *)to, from, bytes), nullptr; }, {}});
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  ENTER_CONTEXT;
  DEMAND(!capturing);
  *module = current->add(CUmod_st{(const char *)image});
  return CUDA_SUCCESS;
}

// The PTX must have the entry, and says how many threads it takes. What runs is the same source, built for the host.
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  ENTER_CONTEXT;
  DEMAND_OWN(module);
  size_t entry = module->ptx.find(std::string(".entry ") + name + "(");
  DEMAND(entry != std::string::npos && own_symbol(name));
  const char *bound = module->ptx.c_str() + module->ptx.find(".maxntid", entry) + strlen(".maxntid");
  *function = current->add(CUfunc_st{(kernel_function *)own_symbol(name), (uint32_t)atoi(bound)});
  return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *bytes, CUmodule module, const char *name) {
  ENTER_CONTEXT;
  DEMAND_OWN(module);
  size_t at = module->ptx.find(std::string(".b8 ") + name + "[");
  DEMAND(at != std::string::npos && own_symbol(name));
  *address = (CUdeviceptr)own_symbol(name), *bytes = atoi(module->ptx.c_str() + module->ptx.find('[', at) + 1);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned threads_y,
                        unsigned threads_z, unsigned shared_bytes, CUstream stream, void **parameters, void **extra) {
  ENTER_CONTEXT;
  DEMAND_OWN(function);
  DEMAND(x > 0 && y > 0 && z > 0 && x < 1u << 31 && y <= 65535 && z <= 65535);
  DEMAND(threads > 0 && threads % 32 == 0 && threads <= function->most_threads);
  DEMAND(threads_y == 1 && threads_z == 1 && shared_bytes == 0 && !extra);
  kernel_parameter parameter = *(kernel_parameter *)parameters[0];
  return enqueue(stream, {[=] { return run_grid(function->run, {x, y, z}, threads, parameter); }, {}});
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  ENTER_CONTEXT;
  DEMAND_OWN(stream);
  DEMAND(!capturing && mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  stream->capture = current->add(CUgraph_st{current, {}});
  capturing = stream;
  return CUDA_SUCCESS;
}

// A capture ends even in a ruined context.
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  ENTER;
  DEMAND(capturing == stream);
  *graph = stream->capture;
  stream->capture = nullptr, capturing = nullptr;
  return stream->context->ruin;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
  ENTER_CONTEXT;
  DEMAND_OWN(graph);
  DEMAND(flags == 0);
  *executable = current->add(CUgraphExec_st{*graph});
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  ENTER_CONTEXT;
  DEMAND_OWN(executable);
  for (const task &work : executable->tasks) RETURN_ERROR(enqueue(stream, work));
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  ENTER_CONTEXT;
  DEMAND(current->objects.erase(graph));
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  ENTER_CONTEXT;
  DEMAND(current->objects.erase(executable));
  return CUDA_SUCCESS;
}
