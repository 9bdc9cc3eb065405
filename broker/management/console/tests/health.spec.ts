import { depthOf, expect, fill, makeDeadLetters, numbered, test } from "./support/fixtures";

test.use({ ownCluster: true });

test("the overview opens with past samples, and queues in trouble come first", async ({ ui, cluster, client }) => {
  await ui.signIn("");
  await expect(ui.main).toContainText("There are no queues yet");
  await ui.page.goto("about:blank");
  for (const queue of ["fine", "held", "abandoned"]) await client.channel.assertQueue(queue);
  await fill(client, "held", ["never acknowledged"]);
  await client.channel.consume("held", () => undefined);
  const troubled = async () => {
    await fill(client, "abandoned", ["more"]);
    return (await cluster.api("GET", "health/queues?unacknowledged_age=1")).total;
  };
  await expect.poll(troubled).toBe(2);
  type Past = { queue_totals: { messages_details: { samples: unknown[] } } };
  const past = async () => (await cluster.api<Past>("GET", "overview?lengths_age=600&lengths_incr=5")).queue_totals;
  await expect.poll(async () => (await past()).messages_details.samples.length).toBeGreaterThan(1);

  // Paused, the page can only draw what came in its first answer.
  await ui.visit("?age=1");
  await ui.page.getByRole("button", { name: /^Live/ }).click();
  await expect(ui.card("Queued messages").getByRole("img")).toHaveAccessibleName(/of ([2-9]|\d\d+) samples/);
  await expect(ui.stat("Messages")).toHaveText(String(1 + (await depthOf(client, "abandoned"))));
  await expect(ui.main.getByRole("region").first()).toHaveAccessibleName("Queues that need attention");
  await expect(ui.row("abandoned")).toContainText("No consumer");
  await expect(ui.row("fine")).toBeHidden();
  await ui.follow("See what is held");
  await expect(ui.messages()).toContainText(["never acknowledged"]);
});

test("health follows the nodes as they go down, until the page says that it is stale", async ({
  ui,
  page,
  cluster,
}) => {
  await ui.signIn("health");
  await expect(ui.main).toContainText("The cluster is healthy.");
  await expect(ui.card("n2")).toContainText("Safe to stop");
  await expect(ui.row("catalog").getByRole("cell").nth(2)).toHaveText(/^n[123]$/);

  cluster.nodes[2].kill();
  await expect(ui.card("n3")).toContainText("down");
  await expect(ui.main).toContainText("The cluster is serving, but degraded.");
  await expect(ui.card("n2")).toContainText("Not safe to stop");
  await expect(ui.row("catalog")).toContainText("n3 · down");
  await expect(ui.main).toContainText("No answer from n3.");

  cluster.nodes[1].kill();
  await expect(ui.main).toContainText("This node is cut off from the majority.");
  await expect(ui.row("catalog")).toContainText("unavailable");

  cluster.nodes[0].kill();
  await expect(ui.main).toContainText(/This page is stale: it shows what was true at \d\d:\d\d:\d\d/);
  await expect(page.getByRole("button", { name: /^Stale/ })).toBeVisible();
  await expect(ui.card("n1")).toContainText("unknown");
});

test("a replay shows its progress, and loses nothing when a node dies midway", async ({
  ui,
  page,
  cluster,
  vhost,
  client,
}) => {
  const bodies = numbered("job-", 6000);
  await makeDeadLetters(client, bodies);
  const { leader } = await cluster.api("GET", `queues/${vhost}/failed`);
  // The steps after the first are held back, so that the node dies between two of them.
  let release = () => {};
  const released = new Promise<void>((resolve) => (release = resolve));
  let steps = 0;
  await page.route("**/replay", async (route) => {
    if (route.request().method() === "POST" && ++steps > 1) await released;
    await route.continue();
  });
  await ui.signIn(`queues/${vhost}/failed/messages`);
  await ui.press("Replay all");
  await ui.press("Replay", ui.dialog);
  await expect(ui.dialog).toContainText(/[1-9][\d,]* replayed, [1-9][\d,]* to go/);
  cluster.nodes[leader === "n2" ? 1 : 2].kill();
  release();
  await expect(ui.dialog).toContainText("Replayed 6,000 messages.");

  expect(await depthOf(client, "failed")).toBe(0);
  await expect.poll(() => depthOf(client, "jobs")).toBe(bodies.length);
  const received: string[] = [];
  await client.channel.consume("jobs", (message) => received.push(String(message?.content)), { noAck: true });
  await expect.poll(() => received.length).toBe(bodies.length);
  expect(received).toEqual(bodies);
});

test("signing out works on a node that has lost its majority", async ({ ui, page, cluster }) => {
  await ui.signIn("health");
  cluster.nodes[1].kill();
  cluster.nodes[2].kill();
  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByRole("heading", { name: "Sign in to Quorate" })).toBeVisible();
  expect(await page.context().cookies()).toEqual([]);
});
