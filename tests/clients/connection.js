// A client of ioredis for the way in.
import { Cluster, Redis } from "ioredis";
import { WAY, host, masterName, password, port, report, username } from "./common.js";

export function connect(extra = {}) {
  const options = { username, password, ...extra };
  const sentinel = { sentinels: [{ host, port }], name: masterName, sentinelUsername: username, sentinelPassword: password };
  const client =
    WAY === "cluster"
      ? new Cluster([{ host, port }], { redisOptions: options })
      : new Redis({ ...options, ...(WAY === "sentinel" ? sentinel : { host, port }) });
  return client.on("error", report);
}
