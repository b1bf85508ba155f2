// Runs one step on onnxruntime-web, in Node or in a page. Tensors travel as base64.

const ARRAYS = {
  float32: Float32Array,
  float16: Uint16Array,
  float64: Float64Array,
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  uint8: Uint8Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

const decode = (text) =>
  globalThis.Buffer ? new Uint8Array(Buffer.from(text, "base64")) : Uint8Array.fromBase64(text);
const encode = (bytes) => (globalThis.Buffer ? Buffer.from(bytes).toString("base64") : bytes.toBase64());

// The runtime says only in its log where nodes were placed. It binds the console as it loads.
let log = [];
for (const level of ["log", "debug", "info", "warn", "error"]) {
  console[level] = (...words) => log.push(words.join(" "));
}

let ort, provider;
const sessions = [];

export async function start(request) {
  ort = await import(request.bundle);
  ort.env.wasm.numThreads = 1;
  provider = request.provider;
  const reply = { version: ort.env.versions.web };
  if (provider === "webgpu") {
    const adapter = await navigator.gpu?.requestAdapter();
    if (!adapter) return { error: "the browser has no WebGPU adapter" };
    const { vendor, architecture, description } = adapter.info;
    ort.env.webgpu.adapter = adapter;
    reply.device = description || `${vendor} ${architecture}`;
    reply.f16 = adapter.features.has("shader-f16");
  }
  return reply;
}

async function attempt(work) {
  log = [];
  try {
    return await work();
  } catch (error) {
    // A trap, an abort or a C++ exception that nothing caught leaves the module in an unknown state.
    const fatal = error instanceof WebAssembly.RuntimeError || !(error instanceof Error);
    return { error: String(error?.message ?? error), fatal };
  }
}

export const load = (request) =>
  attempt(async () => {
    if (request.first) for (const session of sessions.splice(0)) await session.release();
    const options = { executionProviders: [provider], logSeverityLevel: 0 };
    if (!request.optimise) options.graphOptimizationLevel = "disabled";
    sessions.push(await ort.InferenceSession.create(decode(request.model), options));
    return { session: sessions.length - 1, log: log.join("\n") };
  });

export const run = (request) =>
  attempt(async () => {
    const feeds = {};
    for (const [name, [type, shape, data]] of Object.entries(request.feeds)) {
      feeds[name] = new ort.Tensor(type, new ARRAYS[type](decode(data).buffer), shape);
    }
    const tensors = await sessions[request.session].run(feeds, { logSeverityLevel: 3 });
    const outputs = {};
    for (const [name, { type, dims, data }] of Object.entries(tensors)) {
      outputs[name] = [type, dims, encode(new Uint8Array(data.buffer, data.byteOffset, data.byteLength))];
    }
    return { outputs };
  });

if (globalThis.process) {
  // In Node, the runtime's log bypasses the console.
  const { default: fs } = await import("node:fs");
  const write = fs.writeSync;
  fs.writeSync = (file, text, ...rest) => (file === 2 ? log.push(`${text}`.trimEnd()) : write(file, text, ...rest));

  const { createInterface } = await import("node:readline");
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, request] = JSON.parse(line);
    process.stdout.write(`${JSON.stringify(await { start, load, run }[name](request))}\n`);
  }
}
