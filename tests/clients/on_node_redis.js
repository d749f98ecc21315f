// A script pushes a job, a blocked client pops and publishes it, and a subscriber gets it.
import { createClient, createCluster, createSentinel, defineScript } from "redis";
import { PUSH, WAY, done, host, masterName, password, port, prefix, repeat, report, submitJobs, username } from "./common.js";

const login = { username, password };
const scripts = { push: defineScript({ SCRIPT: PUSH, NUMBER_OF_KEYS: 1, parseCommand: (parser, key) => parser.pushKey(key) }) };
const create = {
  service: () => createClient({ socket: { host, port }, scripts, ...login }),
  gateway: () => createClient({ socket: { host, port, reconnectStrategy: false }, scripts, ...login }),
  cluster: () => createCluster({ rootNodes: [{ socket: { host, port } }], scripts, defaults: login }),
  sentinel: () =>
    createSentinel({
      name: masterName,
      sentinelRootNodes: [{ host, port }],
      scripts,
      nodeClientOptions: login,
      sentinelClientOptions: login,
    }),
}[WAY];
// Without a listener for errors, Node.js exits when a connection closes.
const [client, worker, subscriber] = await Promise.all([1, 2, 3].map(() => create().on("error", report).connect()));
const [jobs, results] = [`${prefix}:jobs`, `${prefix}:results`];

await subscriber.subscribe(results, done);
repeat(async () => {
  for (;;) await client.publish(results, (await worker.blPop(jobs, 0)).element);
});
submitJobs(() => client.push(jobs));
