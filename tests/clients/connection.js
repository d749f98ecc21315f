// A client of ioredis for the way in.
import { Cluster, Redis } from "ioredis";
import { WAY, host, masterName, password, port, report, username } from "./common.js";

export function connect(extra = {}) {
  const noRetries = WAY === "gateway" && { retryStrategy: null, maxRetriesPerRequest: 0, autoResendUnfulfilledCommands: false };
  const options = { username, password, ...noRetries, ...extra };
  const sentinel = { sentinels: [{ host, port }], name: masterName, sentinelUsername: username, sentinelPassword: password };
  // By default, a cluster's subscriber never asks for new addresses, and is lost once every pod has been replaced.
  const client =
    WAY === "cluster"
      ? new Cluster([{ host, port }], { redisOptions: options, slotsRefreshInterval: 5000 })
      : new Redis({ ...options, ...(WAY === "sentinel" ? sentinel : { host, port }) });
  return client.on("error", report);
}
