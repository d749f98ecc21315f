// A script pushes a job, a blocked client pops and publishes it, and a subscriber gets it.
import { PUSH, done, prefix, repeat, submitJobs } from "./common.js";
import { connect } from "./connection.js";

const [client, worker, subscriber] = [connect(), connect(), connect()];
const [jobs, results] = [`${prefix}:jobs`, `${prefix}:results`];
client.defineCommand("push", { numberOfKeys: 1, lua: PUSH });

await subscriber.on("message", done).subscribe(results);
repeat(async () => {
  for (;;) await client.publish(results, (await worker.blpop(jobs, 0))[1]);
});
submitJobs(() => client.push(jobs));
