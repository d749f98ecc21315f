// The settings and the loop that the Node.js applications share.
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

export const { WAY, HOST: host, USERNAME: username, PASSWORD: password, PREFIX: prefix } = process.env;
export const port = Number(process.env.PORT);
export const masterName = "redismaster";
export const PUSH = "return redis.call('LPUSH', KEYS[1], 'job')";

export const done = () => console.log("done");
export const report = (error) => console.log(`error: ${error}`);

// Goes on after an exception, as a web server does after a failed request.
export async function repeat(step) {
  for (;;) {
    await step().catch(report);
    await sleep(500);
  }
}

export const submitJobs = (submit) =>
  repeat(async () => {
    if (!existsSync(process.env.SWITCH)) return;
    console.log("submitted");
    await submit();
  });
