// Not a test: prints how long each view takes to show its data when there are QUEUES queues.

import { expect, test } from "./support/fixtures";

const QUEUES = Number(process.env.QUEUES ?? 100_000);
const PER_IMPORT = 5000;
const ROUNDS = 5;

const VIEWS = {
  overview: ["", "Queued messages"],
  health: ["health", "Catalog and shards"],
  "queues, first page": ["queues", "1–50 of"],
  "queues, last page": [`queues?page=${Math.ceil(QUEUES / 50)}`, "Previous"],
  "queues, searched": ["queues?search=e-777", "queue-777"],
  "queues, by depth": ["queues?sort=messages_ready&reverse=true", "1–50 of"],
  "one queue": ["queues/%2F/queue-777", "No consumers"],
  bindings: ["bindings", "1–50 of"],
  "explain a route": ["explain?vhost=/&exchange=amq.direct&key=queue-777", "gets the message"],
} as const;

test("scale", async ({ ui, page, cluster }) => {
  for (let first = 0; first < QUEUES; first += PER_IMPORT) {
    const names = Array.from({ length: Math.min(PER_IMPORT, QUEUES - first) }, (_, next) => `queue-${first + next}`);
    await cluster.api("POST", "definitions/%2F", {
      queues: names.map((name) => ({ name, durable: true })),
      bindings: names.map((name) => ({
        source: "amq.direct",
        destination: name,
        destination_type: "queue",
        routing_key: name,
      })),
    });
  }
  await ui.signIn("");
  await expect(ui.stat("Queues")).toHaveText(QUEUES.toLocaleString("en"));

  const results: Record<string, { "median ms": number; "max ms": number }> = {};
  for (const [name, [view, text]] of Object.entries(VIEWS)) {
    const times = [];
    for (let round = 0; round < ROUNDS; round++) {
      await ui.visit("definitions");
      await expect(ui.main).toContainText("Download");
      const time = await page.evaluate(
        async ([view, text]) => {
          const started = performance.now();
          location.hash = `#/${view}`;
          while (!document.querySelector("main")?.textContent?.includes(text)) await new Promise(requestAnimationFrame);
          return Math.round(performance.now() - started);
        },
        [view, text] as const,
      );
      times.push(time);
    }
    times.sort((a, b) => a - b);
    results[name] = { "median ms": times[ROUNDS >> 1]!, "max ms": times[ROUNDS - 1]! };
  }
  console.table(results);
});
