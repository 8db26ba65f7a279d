// Claims a unit of a group and runs a command as that task.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

import { connect, quit, retry } from "./client.js";

const [name, label, program, ...args] = process.argv.slice(2);
if (!program) quit("usage: worker.js GROUP LABEL COMMAND...");
const seconds = Number(process.env.LEASE_SECONDS ?? 10);
const ttl = seconds * 1000;
const groups = connect();

/**
 * Settles once the lease is lost, by the daemon's word or our clock.
 * @param {string} lease
 * @param {number} confirmed
 */
async function renew(lease, confirmed) {
  for (;;) {
    await sleep(Math.max(0, confirmed + ttl / 3 - performance.now()));
    /** @type {import("./types/convene/v1/RenewResponse.js").RenewResponse} */
    const renewed = await retry(confirmed + ttl, (options, answer) => {
      confirmed = performance.now();
      groups.renew({ leases: [lease] }, options, answer);
    });
    if (renewed.expired?.length) return;
  }
}

// The request id makes a repeat return the same lease.
const claim = { name, label, ttl: { seconds }, requestId: randomUUID() };
const asked = performance.now();
/** @type {import("./types/convene/v1/ClaimResponse.js").ClaimResponse} */
const { lease = "" } = await retry(asked + ttl, (options, answer) => groups.claim(claim, options, answer));

const work = spawn(program, args, { stdio: "inherit" });
const lose = () => {
  if (work.kill("SIGKILL")) quit("the lease was lost");
};
renew(lease, asked).then(lose, lose);
const error = await once(work, "exit").then(
  ([code, signal]) => (code === 0 ? "" : `exit status ${code ?? signal}`),
  (cause) => String(cause),
);

await retry(performance.now() + ttl, (options, answer) => groups.finish({ lease, error }, options, answer));
if (error) quit(error);
process.exit(0);
