// SPDX-License-Identifier: MIT
// An API proxy: compresses bursts of concurrent responses, and caches some of them.
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import zlib from "node:zlib";

const gzip = promisify(zlib.gzip);
const gunzip = promisify(zlib.gunzip);
const cache = new Map();
let nextId = 0;
let checksum = 0;

async function handleRequest(id) {
  const items = Array.from({ length: 10 + ((id * 7919) % 150) }, (_, index) => ({
    sku: id * 1000 + index,
    title: `Product ${index} of catalogue ${id}`,
    price: ((id + index) * 31) % 9973,
  }));
  const body = await gunzip(await gzip(JSON.stringify(items)));
  checksum ^= zlib.crc32(body);
  if (id % 25 === 0) cache.set(id, body);
}

for (const [concurrency, batchCount] of [[300, 2], [800, 2], [200, 2], [10, 40]]) {
  await sleep(100);
  for (let batch = 0; batch < batchCount; batch++)
    await Promise.all(Array.from({ length: concurrency }, () => handleRequest(nextId++)));
}
console.log(cache.size, checksum);
// The listener keeps the cache reachable during the idle period.
process.stdin.on("end", () => cache.clear()).resume();
