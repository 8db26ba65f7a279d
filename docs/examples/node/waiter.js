// Waits up to an hour for a group, and says who failed.

import { randomUUID } from "node:crypto";

import { connect, quit, retry } from "./client.js";

if (process.argv.length !== 3) quit("usage: waiter.js GROUP");
const groups = connect();
// The request id makes a repeat resume the same wait.
const wait = { name: process.argv[2], requestId: randomUUID() };
await retry(performance.now() + 3_600_000, (options, answer) => groups.wait(wait, options, answer));
groups.close();
