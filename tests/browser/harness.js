// Runs the real binary on loopback, and opens its page in Chromium.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

const BINARY = fileURLToPath(new URL("../../target/debug/hopper-exporter", import.meta.url));
const PATIENCE_MS = 60_000;

export function launchBrowser() {
  const onPath = () => execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath(), args: ["--disable-gpu"] });
}

/** Returns once the daemon's report and log satisfy `ready`. `files` are written to its working folder. */
export async function startDaemon(args, ready, files = {}) {
  const folder = mkdtempSync(join(tmpdir(), "status-page-"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  const env = {
    HOPPER__LISTEN: "127.0.0.1:0",
    HOPPER__KUBERNETES__NODE_NAME: "gpu-node-17",
    HOPPER__LOG__FORMAT: "json",
    HOPPER__INTERVAL: "200ms",
    HOPPER__CONTROL_SOCKET: join(folder, "control.sock"),
    HOPPER__PROBE__SOCKET: join(folder, "probe.sock"),
    HOPPER__NVML__LIBRARY: join(folder, "no-nvml.so"),
    HOPPER__COUNTERS__LIBRARY: join(folder, "no-cupti.so"),
  };
  const child = spawn(BINARY, args, { cwd: folder, env, stdio: ["ignore", "ignore", "pipe"] });
  const ended = once(child, "exit");
  const stop = async () => {
    child.kill();
    await ended;
    rmSync(folder, { recursive: true, force: true });
  };
  const log = [];
  createInterface({ input: child.stderr }).on("line", (line) => log.push(line));
  for (const end = Date.now() + PATIENCE_MS; Date.now() < end && child.exitCode === null; await sleep(50)) {
    const listening = log.find((line) => line.includes('"listening"'));
    const url = listening && `http://${JSON.parse(listening).address}/`;
    if (url && ready(await (await fetch(`${url}report.json`)).json(), log)) return { url, stop };
  }
  await stop();
  throw new Error(`the daemon never got ready:\n${log.join("\n")}`);
}
