import { depthOf, expect, fill, makeDeadLetters, numbered, test } from "./support/fixtures";

test("browsing shows any part of a queue, and leaves it as it was", async ({ ui, page, vhost, client }) => {
  const { channel } = client;
  const bodies = numbered("body-", 70);
  await channel.assertQueue("deep", { arguments: { "x-delayed-retry-type": "all", "x-delayed-retry-min": 3_600_000 } });
  await fill(client, "deep", ["retried", "held", ...bodies]);
  const retried = await channel.get("deep");
  if (retried) channel.reject(retried, true);
  await channel.get("deep");

  await ui.signIn(`queues/${vhost}/deep/messages`);
  await expect(ui.messages()).toContainText(bodies.slice(0, 20));
  await ui.press("Next");
  await expect(ui.messages()).toContainText(bodies.slice(20, 40));
  await page.getByLabel("Go to message").fill("66");
  await page.keyboard.press("Enter");
  await page.reload();
  await expect(ui.messages()).toContainText(bodies.slice(65));
  await ui.press("Unacknowledged 1");
  await expect(ui.messages()).toContainText(["held"]);
  await ui.press("Delayed 1");
  await expect(ui.messages()).toContainText([/retried.*due in/]);

  for (const body of bodies) {
    expect(await channel.get("deep", { noAck: true })).toMatchObject({
      content: Buffer.from(body),
      fields: { redelivered: false },
    });
  }
});

test("JSON is indented with its numbers intact, and binary is shown as hex", async ({ ui, vhost, client }) => {
  await client.channel.assertQueue("mixed");
  const headers = { id: { "!": "long", value: 2 ** 62 + 1024 } };
  await fill(client, "mixed", ['{"id":12345678901234567891,"2":[1.50,"a,\\"}"],"1":{}}'], { headers });
  await fill(client, "mixed", [Buffer.from([0xff, 0x00, 0x41]), "\x01\x02", "x".repeat(70_000)]);
  await ui.signIn(`queues/${vhost}/mixed/messages`);
  for (const position of [0, 1, 2, 3]) await ui.messages().nth(position).getByRole("button").click();
  const shown = await ui.main.locator("pre").allTextContents();
  expect(shown[0]).toBe('{\n  "id": 12345678901234567891,\n  "2": [\n    1.50,\n    "a,\\"}"\n  ],\n  "1": {}\n}');
  expect(shown[1]).toMatch(/^000000 {2}ff 00 41 +\.\.A$/);
  expect(shown[2]).toMatch(/^000000 {2}01 02 +\.\.$/);
  await expect(ui.messages().first()).toContainText("id: 4611686018427388928");
  await expect(ui.messages().last()).toContainText("The first 64 KiB of 68.4 KiB");
});

test("the messages that wait in a delayed exchange can be browsed", async ({ ui, vhost, client: { channel } }) => {
  await channel.assertExchange("later", "x-delayed-message", { arguments: { "x-delayed-type": "direct" } });
  channel.publish("later", "reminders", Buffer.from("wake up"), { headers: { "x-delay": 3_600_000 } });
  await channel.waitForConfirms();
  await ui.signIn(`exchanges/${vhost}/later`);
  await ui.follow("Delayed messages");
  await expect(ui.messages()).toContainText([/reminders.*wake up.*due in/]);
});

test("dead letters are replayed, first those selected and then all", async ({ ui, page, vhost, client }) => {
  await makeDeadLetters(client, numbered("job-", 30));
  await fill(client, "failed", ["never died"]);
  await ui.signIn(`queues/${vhost}/failed/messages`);
  await expect(ui.messages().first()).toContainText("rejected in jobs");
  await page.getByLabel("Select message 2", { exact: true }).check();
  await page.getByLabel("Select message 5", { exact: true }).check();
  await ui.press("Replay 2 selected");
  await ui.press("Replay", ui.dialog);
  await expect(ui.dialog).toContainText("Replayed 2 messages.");
  await ui.complete("Close");
  await expect.poll(() => depthOf(client, "jobs")).toBe(2);
  for (const body of ["job-002", "job-005"]) {
    expect(await client.channel.get("jobs", { noAck: true })).toMatchObject({ content: Buffer.from(body) });
  }
  await expect(ui.main).toContainText("1–20 of 29");

  await ui.press("Replay all");
  await ui.press("Replay", ui.dialog);
  await expect(ui.dialog).toContainText("28 to jobs");
  await expect(ui.dialog).toContainText("Left 1 message in this queue.");
  await ui.complete("Close");
  await expect(ui.messages()).toContainText(["never died"]);
  await expect.poll(() => depthOf(client, "jobs")).toBe(28);
});

test("a replay into a full queue says so, and goes on once there is room", async ({ ui, cluster, vhost, client }) => {
  await makeDeadLetters(client, numbered("job-", 4000));
  const definition = { "max-length": 3, overflow: "reject-publish" };
  await cluster.api("PUT", `policies/${vhost}/full`, { pattern: "^jobs$", definition });
  await fill(client, "jobs", ["a", "b", "c"]);
  await ui.signIn(`queues/${vhost}/failed/messages`);
  await ui.press("Replay all");
  await ui.press("Replay", ui.dialog);
  await expect(ui.dialog.getByRole("alert")).toContainText("full");
  await expect(ui.dialog).toContainText("not yet confirmed by their queue");
  await cluster.api("DELETE", `policies/${vhost}/full`);
  await ui.press("Continue", ui.dialog);
  await expect(ui.dialog).toContainText("Replayed 4,000 messages.");
  await expect.poll(() => depthOf(client, "jobs")).toBe(4003);
  expect(await depthOf(client, "failed")).toBe(0);
});

test("a route is drawn with the path that a message takes, or the reason why it is dropped", async ({
  ui,
  page,
  vhost,
  client,
}) => {
  const { channel } = client;
  await channel.assertExchange("orders", "topic");
  await channel.assertExchange("regions", "headers", { alternateExchange: "amq.fanout" });
  for (const queue of ["france", "refunds", "strays"]) await channel.assertQueue(queue);
  await channel.bindExchange("regions", "orders", "order.*");
  await channel.bindExchange("orders", "regions", "", { country: "fr" });
  await channel.bindQueue("refunds", "orders", "refund.*");
  await channel.bindQueue("france", "regions", "", { country: "fr" });
  await channel.bindQueue("strays", "amq.fanout", "");
  const reached = ui.card("Route").getByRole("listitem").filter({ hasText: "gets the message" }).getByRole("link");

  await ui.signIn(`exchanges/${vhost}/orders`);
  await ui.follow("Explain a route");
  await expect(ui.main).toContainText("Dropped:");
  await expect(ui.card("Route")).toContainText("refund.* does not match");
  await ui.enter({ "Routing key": "order.paid" });
  await ui.press("Explain");
  await expect(reached).toHaveText(["strays"]);
  await expect(ui.card("Route")).toContainText("alternate exchange matches");

  await ui.press("+ Add header");
  await ui.enter({ "Name of header": "country", "Value of header": "fr" });
  await ui.press("Explain");
  await page.reload();
  await expect(reached).toHaveText(["france"]);
  await expect(ui.card("Route")).toContainText("reached already");
  expect(await depthOf(client, "france")).toBe(0);

  await ui.enter({ Exchange: "ordres" });
  await ui.press("Explain");
  await expect(ui.main.getByRole("alert")).toContainText("Refused:");
});
