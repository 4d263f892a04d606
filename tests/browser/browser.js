// One Chromium serves all the tests of a file.

import assert from "node:assert/strict";
import { after } from "node:test";

import { recording } from "./fixtures.js";
import { launchBrowser, startDaemon } from "./harness.js";

const browser = await launchBrowser();
after(() => browser.close());

/**
 * The test fails if the page logs an error, as a breach of its policy does, or loads anything but itself.
 * The page's timers can be fired early through `page.clock`.
 */
export async function open(t, daemon, query = "?refresh=off", options = {}) {
  const page = await browser.newPage({ viewport: { width: 1320, height: 800 }, ...options });
  const faults = [];
  page.on("console", (message) => message.text().includes("net::ERR_CONNECTION") || faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => request.url().split("?")[0] === daemon.url || faults.push(request.url()));
  t.after(async () => {
    await page.close();
    await daemon.stop();
    assert.deepEqual(faults, []);
  });
  if (options.javaScriptEnabled !== false) {
    await page.clock.install({ time: 0 });
    await page.clock.pauseAt(3_600_000);
  }
  await page.goto(daemon.url + query);
  return page;
}

export function replay(events, ready) {
  const args = ["serve", "--replay", "node.jsonl", "--once", "--speed", "inf"];
  return startDaemon(args, ready, { "node.jsonl": recording(events) });
}

export async function assertFits(page) {
  for (const width of [390, 1000, 1320]) {
    await page.setViewportSize({ width, height: 800 });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
  }
}
