// A BullMQ worker, and a queue that gives it jobs.
import { Queue, Worker } from "bullmq";
import { done, prefix, report, submitJobs } from "./common.js";
import { connect } from "./connection.js";

// The braces keep a queue's keys in one slot of a cluster. BullMQ demands the setting of a worker's connection.
const name = "{jobs}";
new Worker(name, async () => {}, { prefix, connection: connect({ maxRetriesPerRequest: null }) })
  .on("completed", done)
  .on("failed", (_, error) => console.log(`job failed: ${error}`))
  .on("error", report);
const queue = new Queue(name, { prefix, connection: connect() }).on("error", report);
submitJobs(() => queue.add("job", {}));
