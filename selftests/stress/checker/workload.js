// SPDX-License-Identifier: MIT
// Workers, the thread pool, signals, a child, and a WebAssembly trap, which V8 detects by SIGSEGV.
const { execFileSync } = require("node:child_process");
const { createHash } = require("node:crypto");
const { once } = require("node:events");
const { promisify } = require("node:util");
const { Worker } = require("node:worker_threads");
const zlib = require("node:zlib");

// (module (memory 1) (func (export "f") (param i32) (result i32) (i32.load (local.get 0))))
const WASM = "0061736d0100000001060160017f017f030201000503010001070501016600000a0901070020002802000b";

async function main() {
  const text = JSON.stringify(Array.from({ length: 50000 }, (_, index) => ({ index })));
  const restored = await promisify(zlib.gunzip)(await promisify(zlib.gzip)(text));
  console.log(createHash("sha256").update(restored).digest("hex"));

  const source = "require('node:worker_threads').parentPort.postMessage(Buffer.alloc(1e6).length)";
  const workers = [1, 2].map(() => once(new Worker(source, { eval: true }), "message"));
  console.log(await Promise.all(workers));
  console.log(execFileSync("echo", ["spawned"]).toString().trim());

  const keepAlive = setInterval(() => {}, 1000);
  const signaled = once(process, "SIGUSR2");
  process.kill(process.pid, "SIGUSR2");
  console.log((await signaled)[0]);
  clearInterval(keepAlive);

  const { instance } = await WebAssembly.instantiate(Buffer.from(WASM, "hex"));
  try {
    instance.exports.f(1 << 20);
  } catch (error) {
    console.log(error.message);
  }
  console.log("done");
}

main();
