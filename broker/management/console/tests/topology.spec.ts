import { depthOf, expect, fill, numbered, test } from "./support/fixtures";

test("a queue is added, published to, purged and deleted", async ({ ui, page, cluster, vhost, client }) => {
  const name = "eu/orders #1?50%";
  const path = `queues/${vhost}/${encodeURIComponent(name)}`;
  await ui.signIn(`queues?vhost=${vhost}`);
  await expect(ui.main).toContainText("To try things out, choose “Add queue”");
  await ui.press("Add queue");
  await ui.press("Max length", ui.dialog);
  await ui.enter({ Name: name, "Value of x-max-length": "many" }, ui.dialog);
  await ui.press("Add queue", ui.dialog);
  await expect(ui.dialog.getByRole("alert")).toHaveText("The value of “x-max-length” must be a number.");
  await ui.complete("Add queue", { "Value of x-max-length": "10" });
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(name);
  expect(await cluster.api("GET", path)).toMatchObject({ durable: true, arguments: { "x-max-length": 10 } });

  await ui.follow("Publish");
  await ui.press("+ Add header");
  await ui.press("Priority");
  await ui.enter({ Body: "héllo", "Name of header": "tenant", "Value of header": "42", "Value of priority": "3" });
  await ui.press("Publish");
  await expect(ui.main).toContainText("Published and confirmed");
  expect(await client.channel.get(name, { noAck: true })).toMatchObject({
    content: Buffer.from("héllo"),
    properties: { headers: { tenant: "42" }, priority: 3, deliveryMode: 2 },
  });

  await fill(client, name, ["a", "b"]);
  await ui.follow("Summary");
  await expect(ui.stat("Ready")).toHaveText("2");
  await ui.press("Purge");
  await expect(ui.dialog).toContainText("2 ready messages");
  await ui.complete("Cancel");
  expect(await depthOf(client, name)).toBe(2);
  await ui.press("Purge");
  await ui.complete("Purge");
  await expect(ui.stat("Ready")).toHaveText("0");

  await ui.press("Delete");
  await ui.complete("Delete");
  await expect(ui.main).toContainText("No queues");
  expect(await cluster.has(path)).toBe(false);
  await page.goBack();
  await expect(ui.main).toContainText("Not found");
});

test("the broker pages, searches and sorts a list, and the URL keeps the view", async ({
  ui,
  page,
  cluster,
  vhost,
  client,
}) => {
  const names = numbered("queue-", 120);
  await cluster.api("POST", `definitions/${vhost}`, { queues: names.map((name) => ({ name, durable: true })) });
  await fill(client, "queue-077", ["a", "b"]);
  await fill(client, "queue-110", ["a"]);
  const unpaged: string[] = [];
  page.on("request", (request) => {
    if (/api\/queues\//.test(request.url()) && !request.url().includes("page_size=")) unpaged.push(request.url());
  });
  await ui.signIn(`queues?vhost=${vhost}`);
  await expect(ui.names()).toHaveText(names.slice(0, 50));
  await ui.press("Next");
  await expect(ui.main).toContainText("51–100 of 120");
  await ui.press("Ready");
  await expect(ui.names().first()).toHaveText("queue-077");

  await page.getByRole("searchbox").fill("QUEUE-11");
  await expect(ui.names()).toHaveCount(10);
  await page.reload();
  await expect(ui.names()).toHaveCount(10);
  await expect(ui.names().first()).toHaveText("queue-110");
  await page.getByRole("searchbox").fill("^queue-00[12]$");
  await expect(ui.main).toContainText("No queues match");
  await page.getByLabel("Regex").check();
  await expect(ui.names()).toHaveText(["queue-002", "queue-001"]);
  await page.getByRole("searchbox").fill("(");
  await expect(ui.main.getByRole("alert")).toContainText("'name' is invalid");

  await ui.visit(`queues?vhost=${vhost}&page=9`);
  await expect(ui.main).toContainText("1–50 of 120");
  await ui.visit(`bindings?vhost=${vhost}`);
  await ui.press("Add binding");
  const suggestions = ui.dialog.locator("datalist option[value^=queue-]");
  await expect(suggestions).toHaveCount(20);
  await ui.enter({ Destination: "-120" }, ui.dialog);
  await expect(suggestions).toHaveCount(1);
  expect(unpaged).toEqual([]);
});

test("an exchange is added, bound, published to, unbound and deleted", async ({ ui, cluster, vhost, client }) => {
  await client.channel.assertQueue("audit");
  await ui.signIn(`exchanges?vhost=${vhost}`);
  await ui.press("Add exchange");
  await ui.dialog.getByLabel("Type", { exact: true }).selectOption("topic");
  await ui.complete("Add exchange", { Name: "events" });
  await expect(ui.main).toContainText("Nothing is bound to this exchange");
  await ui.press("Add binding");
  await ui.complete("Add binding", { Destination: "audit", "Routing key": "a/b.#" });
  await expect(ui.row("audit")).toContainText("a/b.#");

  await ui.follow("Publish");
  await ui.enter({ "Routing key": "a/b.c", Body: "AP8=" });
  await ui.main.getByLabel("Written as").selectOption("base64");
  await ui.press("Publish");
  await expect(ui.main).toContainText("Published and confirmed");
  expect(await client.channel.get("audit")).toMatchObject({ content: Buffer.from([0, 255]) });
  await ui.enter({ "Routing key": "other" });
  await ui.press("Publish");
  await expect(ui.main).toContainText("no queue took it");
  await ui.follow("See why");
  await expect(ui.main).toContainText("Dropped:");

  await ui.visit(`bindings?vhost=${vhost}&search=aud`);
  await ui.press("Unbind", ui.row("events"));
  await ui.complete("Unbind");
  await expect(ui.row("events")).toBeHidden();
  expect(await cluster.api("GET", `exchanges/${vhost}/events/bindings/source`)).toEqual([]);

  await ui.visit(`exchanges?vhost=${vhost}&search=events`);
  await expect(ui.names()).toHaveText(["events"]);
  await ui.press("Delete");
  await ui.complete("Delete");
  expect(await cluster.has(`exchanges/${vhost}/events`)).toBe(false);
});

test("a queue named with a dot is not mistaken for another", async ({ ui, vhost, client }) => {
  await client.channel.assertQueue(".");
  await ui.signIn(`queues/${vhost}/.`);
  await expect(ui.main.getByRole("alert")).toContainText("A browser cannot put the name");
});

test("a connection shows its channels and consumers, and is closed", async ({ ui, vhost, client }) => {
  await client.channel.assertQueue("work");
  await client.channel.prefetch(7);
  await client.channel.consume("work", () => undefined, { consumerTag: "worker-a" });
  await client.channel.consume("work", () => undefined, { consumerTag: "worker-b" });
  await ui.signIn(`consumers?vhost=${vhost}&sort=consumer_tag&reverse=true`);
  await expect(ui.names()).toHaveText(["worker-b", "worker-a"]);
  await ui.main.getByRole("searchbox").fill("-a");
  await expect(ui.names()).toHaveText(["worker-a"]);
  await ui.follow("work");
  await expect(ui.card("Consumers")).toContainText("worker-b");

  await ui.visit(`connections?vhost=${vhost}`);
  await ui.follow("test-client");
  await expect(ui.card("Client")).toContainText("product: amqplib");
  await expect(ui.main.getByLabel("channels").getByRole("cell", { name: "7", exact: true })).toBeVisible();
  await expect(ui.row("worker-a").getByRole("cell", { name: "7", exact: true })).toBeVisible();
  await ui.press("Close");
  await ui.complete("Close");
  expect(String(await client.closed)).toContain("320");
  await expect(ui.main).toContainText("No connections");
});
