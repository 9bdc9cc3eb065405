import { connect, depthOf, expect, fill, makeDeadLetters, numbered, test } from "./support/fixtures";

test("a poison message leads to its connection, and that back to the queue", async ({
  ui,
  page,
  cluster,
  vhost,
  client,
}) => {
  await client.channel.assertQueue("orders");
  await fill(client, "orders", ["poison"]);
  const worker = await connect(cluster.nodes[1], vhost, "billing-worker");
  let returns = 0;
  await worker.channel.consume("orders", (message) => message && returns++ < 50 && worker.channel.nack(message));

  await ui.signIn(`health?vhost=${vhost}`);
  await expect(ui.row("orders").filter({ hasText: vhost })).toContainText(/Poison message.*given back 50 times/);
  await ui.follow("billing-worker");
  await ui.card("Consumers").getByRole("link", { name: "orders" }).click();
  await expect(ui.card("Consumers")).toContainText("billing-worker");

  await ui.visit(`connections?vhost=${vhost}`);
  await page.getByRole("searchbox").fill("billing");
  await expect(ui.names()).toHaveText([/billing-worker/]);
  await worker.connection.close();
});

test("a selection over two pages is moved, and the rest copied, saved, deleted and loaded", async ({
  ui,
  page,
  vhost,
  client,
}) => {
  for (const queue of ["from", "moved", "copied"]) await client.channel.assertQueue(queue);
  await fill(client, "from", numbered("body-", 30), { headers: { id: { "!": "long", value: 7 } } });
  const finish = async (button: string, report: string, fields = {}) => {
    await ui.enter(fields, ui.dialog);
    await ui.press(button, ui.dialog);
    await expect(ui.dialog).toContainText(report);
    await ui.complete("Close");
  };

  await ui.signIn(`queues/${vhost}/from/messages`);
  await page.getByLabel("Select message 2", { exact: true }).check();
  await ui.press("Next");
  await page.getByLabel("Select message 25").check();
  await ui.press("Move 2 selected");
  await finish("Move", "Moved 2 messages.", { "To queue": "moved" });
  await ui.press("Copy all");
  await finish("Copy", "Copied 28 messages.", { "To queue": "copied" });
  await ui.press("Save all");
  const download = page.waitForEvent("download");
  await finish("Save", "Saved 28 messages.");
  await page.getByLabel("Select message 21").check();
  await ui.press("Delete 1 selected");
  await finish("Delete", "Deleted 1 message.");

  await ui.visit(`queues/${vhost}/moved/messages`);
  await expect(ui.messages()).toContainText(["body-002", "body-025"]);
  await ui.press("Load…");
  await ui.dialog.getByLabel("File").setInputFiles(await (await download).path());
  await ui.complete("Load");
  expect(await Promise.all(["from", "moved", "copied"].map((queue) => depthOf(client, queue)))).toEqual([27, 30, 28]);
});

test("a dead letter shows how it was published, and is no longer dead once replayed", async ({ ui, vhost, client }) => {
  await makeDeadLetters(client, ["late"]);
  await ui.signIn(`queues/${vhost}/failed/messages`);
  await expect(ui.messages().locator(".key")).toHaveText(["jobs"]);
  await ui.press("Replay all");
  await ui.press("Replay", ui.dialog);
  await expect(ui.dialog).toContainText("Replayed 1 message.");

  await ui.visit(`queues/${vhost}/jobs/messages`);
  await expect(ui.messages()).toContainText(["came back"]);
  await expect(ui.messages()).not.toContainText(["rejected"]);
  await expect(ui.main.getByRole("button", { name: "Replay all" })).toBeHidden();
});

test("a replay tells of messages that die again at once", async ({ ui, vhost, client }) => {
  await client.channel.assertQueue("failed");
  await client.channel.assertQueue("jobs", { messageTtl: 0, deadLetterExchange: "", deadLetterRoutingKey: "failed" });
  await fill(client, "jobs", ["one", "two"]);
  await expect.poll(() => depthOf(client, "failed")).toBe(2);
  await ui.signIn(`queues/${vhost}/failed/messages`);
  await ui.press("Replay all");
  await ui.press("Replay", ui.dialog);
  await expect(ui.dialog).toContainText("2 messages came into this queue meanwhile");
});

test("a route is explained through hash-property", async ({ ui, vhost, client }) => {
  const { channel } = client;
  await channel.assertExchange("spread", "x-consistent-hash", { arguments: { "hash-property": "message_id" } });
  for (const queue of ["left", "right"])
    await channel.bindQueue((await channel.assertQueue(queue)).queue, "spread", "10");
  await ui.signIn(`explain?vhost=${vhost}&exchange=spread`);
  const reached = new Set<string>();
  for (const messageId of numbered("id-", 8)) {
    channel.publish("spread", "", Buffer.from(""), { messageId });
    await channel.waitForConfirms();
    const queue = (await channel.get("left", { noAck: true })) ? "left" : "right";
    reached.add(queue);
    await ui.enter({ "Message id": messageId });
    await ui.press("Explain");
    await expect(ui.card("Route").locator("li.taken").last()).toContainText(queue);
  }
  expect(reached.size).toBe(2);
});

test("names with spaces at their ends, and long ones, can be told apart on a phone", async ({
  ui,
  page,
  vhost,
  client,
}) => {
  const long = "a.very.long.name.".repeat(12);
  for (const name of [" padded ", "padded", `${long}end`]) await client.channel.assertQueue(name);
  await page.setViewportSize({ width: 360, height: 700 });
  await ui.signIn(`queues?vhost=${vhost}`);
  await expect(ui.names()).toContainText(["␣padded␣", `${long}end`, "padded"]);
  expect(await ui.names().evaluateAll((cells) => cells.every((cell) => cell.scrollWidth <= cell.clientWidth))).toBe(
    true,
  );
  await fill(client, `${long}end`, ["body"]);
  for (const tab of ["", "/messages"]) {
    await ui.visit(`queues/${vhost}/${long}end${tab}`);
    await expect(tab ? ui.messages() : ui.stat("Oldest")).toBeVisible();
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  }
});

test("a tag that another administrator takes away goes from an open page", async ({ ui, page, cluster, vhost }) => {
  const user = `admin-of-${vhost}`;
  await cluster.api("PUT", `users/${user}`, { password: user, tags: "administrator" });
  await ui.signIn("definitions", user);
  await cluster.api("PUT", `users/${user}`, { tags: "management" });
  await expect(ui.main).toContainText("Not for this user");
  await cluster.api("PUT", `users/${user}`, { tags: "" });
  await expect(page.getByLabel("Username")).toBeVisible();
});
