// Connecting and retrying, for the worker and the waiter.

import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

/** @param {string} name */
function setting(name) {
  return process.env[name] ?? quit(`$${name} is not set`);
}

/**
 * @param {string} message
 * @returns {never}
 */
export function quit(message) {
  console.error(message);
  process.exit(1);
}

// A call that fails ends the program with the daemon's message.
process.on("uncaughtException", (error) => quit(error.message));

/** $CONVENE_SERVER is unix:PATH, or HOST:PORT with mutual TLS. */
export function connect() {
  const includeDirs = [fileURLToPath(new URL("proto", import.meta.url))];
  const definition = loadSync("convene/v1/wait_group.proto", { includeDirs });
  const { convene } = /** @type {import("./types/wait_group.js").ProtoGrpcType} */ (
    /** @type {unknown} */ (grpc.loadPackageDefinition(definition))
  );
  const target = setting("CONVENE_SERVER");
  const pem = (/** @type {string} */ name) => readFileSync(setting(`CONVENE_TLS_${name}`));
  const credentials = target.startsWith("unix:")
    ? grpc.credentials.createInsecure()
    : grpc.credentials.createSsl(pem("CA"), pem("KEY"), pem("CERT"));
  return new convene.v1.WaitGroupService(target, credentials, {
    "grpc.keepalive_time_ms": 5000,
    "grpc.keepalive_timeout_ms": 5000,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
  });
}

/**
 * Repeats a call while the daemon is unavailable, until the deadline.
 * @template Response
 * @param {number} deadline As from `performance.now()`.
 * @param {(options: grpc.CallOptions, answer: grpc.requestCallback<Response>) => void} call
 * @returns {Promise<Response>}
 */
export async function retry(deadline, call) {
  for (;;) {
    try {
      return await new Promise((resolve, reject) => {
        const options = { deadline: Date.now() + deadline - performance.now() };
        call(options, (error, response) => (response ? resolve(response) : reject(error)));
      });
    } catch (error) {
      const { code } = /** @type {grpc.ServiceError} */ (error);
      if (code !== grpc.status.UNAVAILABLE || performance.now() >= deadline) throw error;
    }
    await sleep(100);
  }
}
