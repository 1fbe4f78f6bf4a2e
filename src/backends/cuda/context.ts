import { DeviceFailure } from "../gpu/device.js";
import { type Argument, CONSTANTS, type Driver, type FunctionName } from "./driver.js";

export interface Hardware {
  /** The CUdevice. */
  readonly handle: number;
  readonly multiprocessors: number;
  /** Whether it is integrated, and caches the host's memory as it does its own. */
  readonly coherent: boolean;
  /** Without them, `mma` instructions still run, but several times slower than plain arithmetic. */
  readonly tensorCores: boolean;
  /** Whether the driver holds work back until its stream is queried or waited for. */
  readonly defersWork: boolean;
  /** The most multiply-adds that one launch should have. */
  readonly launchWork: number;
}

/** Page-locked memory of the host, which the card reaches at `address`. */
export interface Pinned {
  readonly pointer: number;
  readonly address: number;
}

/**
 * One CUDA context. The driver may report a launch's error from any later call, and most such errors ruin the context,
 * so the first failure is final.
 */
export class Context {
  private handle = 0;
  private failure?: DeviceFailure;

  constructor(
    readonly driver: Driver,
    readonly hardware: Hardware,
  ) {
    this.handle = this.make("cuCtxCreate_v2", CONSTANTS.CU_CTX_SCHED_AUTO, hardware.handle);
  }

  /** Throws once the context has failed or is destroyed. Its pinned memory may then be gone. */
  demandAlive(): void {
    if (this.failure) throw this.failure;
  }

  call(name: FunctionName, ...args: Argument[]): void {
    this.demandAlive();
    // A thread has one current context, which other cards and libraries change too.
    if (this.handle) this.check("cuCtxSetCurrent", this.driver.attempt("cuCtxSetCurrent", this.handle));
    this.check(name, this.driver.attempt(name, ...args));
  }

  /** Calls a function whose first argument takes its result. */
  make(name: FunctionName, ...args: Argument[]): number {
    const out = [0];
    this.call(name, out, ...args);
    return Number(out[0]);
  }

  /** For cleaning up, which goes on after a failure. */
  attempt(name: FunctionName, ...args: Argument[]): void {
    if (!this.handle) return;
    this.driver.attempt("cuCtxSetCurrent", this.handle);
    this.driver.attempt(name, ...args);
  }

  /** Makes sure that the card starts on a stream's work, so that it does not idle until the host waits. */
  submit(stream: number): void {
    if (this.hardware.defersWork) this.call("cuStreamQuery", stream);
  }

  pin(bytes: number): Pinned {
    const pointer = this.make("cuMemHostAlloc", bytes, CONSTANTS.CU_MEMHOSTALLOC_DEVICEMAP);
    return { pointer, address: this.make("cuMemHostGetDevicePointer_v2", pointer, 0) };
  }

  createStream(): number {
    return this.make("cuStreamCreate", CONSTANTS.CU_STREAM_NON_BLOCKING);
  }

  createEvent(): number {
    return this.make("cuEventCreate", CONSTANTS.CU_EVENT_DISABLE_TIMING);
  }

  /** The driver frees the context's memory, modules, streams and events with it. */
  destroy(): void {
    this.failure ??= new DeviceFailure("The CUDA device is closed.");
    if (this.handle) this.driver.attempt("cuCtxDestroy_v2", this.handle);
    this.handle = 0;
  }

  private check(name: FunctionName, status: number): void {
    if (status === CONSTANTS.CUDA_SUCCESS) return;
    if (status === CONSTANTS.CUDA_ERROR_NOT_READY && name === "cuStreamQuery") return;
    this.failure = new DeviceFailure(this.driver.explain(name, status));
    throw this.failure;
  }
}
