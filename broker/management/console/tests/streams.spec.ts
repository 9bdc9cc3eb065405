import { type Client, expect, fill, numbered, test } from "./support/fixtures";
import { StreamClient } from "./support/streams";

const MARKUP = `<img src=x onerror="alert(1)">`;

async function makeStream(client: Client, name: string, bodies: (string | Buffer)[], settings = {}) {
  await client.channel.assertQueue(name, { arguments: { "x-queue-type": "stream", ...settings } });
  await fill(client, name, bodies);
}

test("a stream is added, published to and deleted, and offers nothing that it refuses", async ({
  ui,
  cluster,
  vhost,
  client,
}) => {
  const name = "log/a b";
  const path = `queues/${vhost}/${encodeURIComponent(name)}`;
  await client.channel.assertQueue("plain");
  await ui.signIn(`queues?vhost=${vhost}`);
  await ui.press("Add queue");
  await ui.dialog.getByLabel("Auto-delete").check();
  await ui.dialog.getByLabel("Type", { exact: true }).selectOption("stream");
  await expect(ui.dialog).not.toContainText(/Durable|Auto-delete|Dead-letter|TTL/);
  for (const preset of ["Max age", "Max bytes", "Segment size"]) await ui.press(preset, ui.dialog);
  await ui.enter(
    {
      Name: name,
      "Value of x-max-age": "a week",
      "Value of x-max-length-bytes": "5000000",
      "Value of x-stream-max-segment-size-bytes": "100000",
    },
    ui.dialog,
  );
  await ui.press("Add stream", ui.dialog);
  await expect(ui.dialog.getByRole("alert")).toContainText("such as 7D");
  await ui.complete("Add stream", { "Value of x-max-age": "7D" });
  expect(await cluster.api("GET", path)).toMatchObject({
    type: "stream",
    arguments: { "x-max-age": "7D", "x-max-length-bytes": 5_000_000, "x-stream-max-segment-size-bytes": 100_000 },
  });
  await expect(ui.main).toContainText(`Stream in ${vhost}`);
  await expect(ui.stat("Next offset")).toHaveText("0");
  await expect(ui.main).toContainText("No stored offsets");
  await expect(ui.main).not.toContainText(/Purge|Unacknowledged|Delayed/);

  const tabs = ui.main.getByRole("navigation", { name: "Sections" });
  await tabs.getByRole("link", { name: "Messages" }).click();
  await expect(ui.main).toContainText("No messages");
  await ui.follow("Publish");
  await ui.enter({ Body: "héllo" });
  await ui.press("Publish");
  await expect(ui.main).toContainText("Published and confirmed");
  await tabs.getByRole("link", { name: "Messages" }).click();
  await expect(ui.messages()).toContainText(["héllo"]);
  await expect(ui.main.getByRole("checkbox")).toHaveCount(0);
  await expect(ui.main).not.toContainText(/Move|Copy|Save|Load|Replay|selected/);

  await ui.visit(`queues?vhost=${vhost}`);
  await expect(ui.names()).toHaveText([`${name} stream`, "plain"]);
  await ui.press("Delete", ui.row(name));
  await expect(ui.dialog).toContainText(/Delete stream.*1 message, its stored offsets/);
  await ui.complete("Delete");
  expect(await cluster.has(path)).toBe(false);
});

test("a stream opens at its newest messages, and is paged both ways from any offset", async ({
  ui,
  page,
  vhost,
  client,
}) => {
  const bodies = numbered("event-", 50);
  await makeStream(client, "log", bodies);
  const button = (name: string) => ui.main.getByRole("button", { name, exact: true });
  const expectShown = (from: number, to: number) =>
    expect(ui.messages().locator(".preview")).toHaveText(bodies.slice(from, to));
  await ui.signIn(`queues/${vhost}/log/messages`);
  await expectShown(30, 50);
  await expect(ui.main).toContainText("Offsets 30–49 of 0–49");
  await expect(button("Newer")).toBeDisabled();
  await ui.press("Older");
  await expectShown(10, 30);
  await ui.press("Older");
  await expectShown(0, 20);
  await expect(button("Older")).toBeDisabled();
  await ui.press("Newer");
  await expectShown(20, 40);
  await page.reload();
  await expectShown(20, 40);
  await ui.press("Oldest");
  await expectShown(0, 20);

  await ui.enter({ Offset: "45" });
  await page.keyboard.press("Enter");
  await expectShown(45, 50);
  await ui.enter({ Offset: "900" });
  await ui.press("Go to the offset");
  await expect(ui.main).toContainText("No messages from offset 900 on");
  await ui.press("Go to the newest");
  await expectShown(30, 50);
  bodies.push("latest");
  await fill(client, "log", ["latest"]);
  await ui.press("Newest");
  await expectShown(31, 51);

  await ui.visit(`queues/${vhost}/log/messages?offset=soon`);
  await expect(ui.main.getByRole("alert")).toContainText("offset");
});

test.describe("far from Greenwich", () => {
  test.use({ timezoneId: "Asia/Tokyo" });

  test("a stream is read from a time on the user's clock", async ({ ui, cluster, vhost, client }) => {
    await makeStream(client, "log", ["early"]);
    const { items } = await cluster.api<{ items: [{ timestamp: number }] }>("GET", `stream/${vhost}/log/messages`);
    const second = Math.floor(items[0].timestamp / 1000) * 1000 + 1000;
    await expect.poll(() => Date.now()).toBeGreaterThan(second + 100);
    await fill(client, "log", ["late"]);
    const goTo = async (time: number) => {
      // An input leaves out seconds that are zero.
      await ui.enter({ Time: new Date(time + 9 * 3_600_000).toISOString().replace(/(:00)?\.000Z$/, "") });
      await ui.press("Go to the time");
    };
    await ui.signIn(`queues/${vhost}/log/messages?offset=0`);
    await expect(ui.messages()).toHaveCount(2);
    await goTo(second);
    await expect(ui.messages()).toHaveText([/late/]);
    await ui.press("Older");
    await expect(ui.messages()).toHaveText([/early/, /late/]);
    await goTo(second + 86_400_000);
    await expect(ui.main).toContainText(/No messages from .* on/);
  });
});

test("a stream's messages and stored offsets are only text", async ({ ui, cluster, vhost, client }) => {
  await makeStream(client, "log", [Buffer.from([0xff, 0]), "x".repeat(70_000)]);
  await fill(client, "log", [MARKUP], { headers: { [MARKUP]: MARKUP } });
  await cluster.api("PUT", `stream/${vhost}/log/tracking`, { offsets: { [MARKUP]: 0, largest: -1 } });
  await ui.signIn(`queues/${vhost}/log`);
  await expect(ui.row(MARKUP)).toBeVisible();
  await expect(ui.row("largest").getByRole("cell")).toHaveText(["largest", "18446744073709551615", "0", ""]);
  await expect(ui.main.locator("img")).toHaveCount(0);
  await ui.stat("Messages").getByRole("link").click();
  for (const position of [0, 1, 2]) await ui.messages().nth(position).getByRole("button").click();
  await expect(ui.main.locator("pre")).toContainText(["ff 00", "xxx", MARKUP]);
  await expect(ui.messages().nth(1)).toContainText("The first 64 KiB of 68.4 KiB");
  await expect(ui.messages().nth(2)).toContainText(/Offset2Stored\d/);
  await expect(ui.messages().nth(2)).toContainText(`${MARKUP}: ${MARKUP}`);
  await expect(ui.main.locator("img")).toHaveCount(0);
});

test("a stream shows how far behind each consumer and each stored offset is", async ({
  ui,
  cluster,
  vhost,
  client,
}) => {
  await makeStream(client, "log", numbered("event-", 30));
  await client.channel.prefetch(10);
  await client.channel.consume("log", () => undefined, {
    consumerTag: "slow",
    arguments: { "x-stream-offset": "first" },
  });
  const reader = await StreamClient.connect(cluster.nodes[1], vhost, "reader");
  await reader.subscribe("log", 0);
  await cluster.api("PUT", `stream/${vhost}/log/tracking`, { offsets: { done: 29, billing: 4 } });
  const position = (row: string) => ui.row(row).locator(".cell-number");

  await ui.signIn(`queues/${vhost}/log`);
  await expect(ui.stat("First offset")).toHaveText("0");
  await expect(ui.stat("Next offset")).toHaveText("30");
  await expect(position("slow")).toHaveText(["10", "9", "20", "10"]);
  await expect(position("reader")).toHaveText(["0", "–", "30", "–"]);
  await expect(ui.row("reader")).toContainText("guest, stream protocol");
  reader.grant(100);
  await expect(position("reader")).toHaveText(["30", "29", "0", "–"]);
  await expect(ui.card("Stored offsets").locator("tbody td:first-child")).toHaveText(["billing", "done"]);
  await expect(position("billing")).toHaveText(["4", "25"]);
  await expect(position("done")).toHaveText(["29", "0"]);
  await ui.follow("See what is next");
  await expect(ui.messages().first()).toContainText("event-006");

  await ui.visit(`consumers?vhost=${vhost}`);
  await ui.press("Lag");
  await expect(ui.names()).toHaveText(["slow", "stream.subid-0"]);
  await expect(position("slow")).toHaveText(["20", "10"]);
  reader.close();
});

test("a user who may not read a stream sees its figures, but no offsets or messages", async ({
  ui,
  cluster,
  vhost,
  client,
}) => {
  await makeStream(client, "log", ["secret"]);
  const user = `${vhost}-viewer`;
  await cluster.api("PUT", `users/${user}`, { password: user, tags: "management" });
  await cluster.api("PUT", `permissions/${vhost}/${user}`, { configure: "^$", write: "^$", read: "^$" });
  await ui.signIn(`queues/${vhost}/log`, user);
  await expect(ui.stat("Next offset")).toHaveText("1");
  await expect(ui.card("Stored offsets")).toContainText("for users who may read this stream");
  await expect(ui.main.getByRole("alert")).toHaveCount(0);
  await ui.stat("Messages").getByRole("link").click();
  await expect(ui.main.getByRole("alert")).toContainText("refused");
});

test("a connection of the stream protocol has publishers in place of channels", async ({
  ui,
  cluster,
  vhost,
  client,
}) => {
  await makeStream(client, "log", []);
  const writer = await StreamClient.connect(cluster.nodes[2], vhost, "writer");
  await writer.declarePublisher("log", MARKUP);
  writer.publish(["one", "two", "three"]);
  await writer.subscribe("log", 0);
  await ui.signIn(`queues/${vhost}/log`);
  await expect(ui.stat("Next offset")).toHaveText("3");
  await ui.stat("First offset").getByRole("link").click();
  await expect(ui.messages()).toContainText(["one", "two", "three"]);

  await ui.visit(`connections?vhost=${vhost}`);
  await expect(ui.row("writer")).toContainText("writer stream");
  await expect(ui.row("test-client")).not.toContainText("stream");
  await ui.follow("writer");
  await expect(ui.card("Connection")).toContainText("Protocolstream");
  await expect(ui.row(MARKUP).getByRole("cell")).toHaveText(["0", "log", MARKUP, "3", "3", "0"]);
  await expect(ui.row("stream.subid-0").locator(".cell-number")).toHaveText(["0", "–", "3", "–"]);
  await expect(ui.main).not.toContainText(/channel|auto-ack/i);
  await ui.press("Close");
  await ui.complete("Close");
  await expect(ui.row("test-client")).toBeVisible();
  await expect(ui.row("writer")).toBeHidden();
  writer.close();
});

test("a policy sets a stream's retention, and the page says what has been dropped", async ({
  ui,
  cluster,
  vhost,
  client,
}) => {
  await makeStream(client, "log", [], { "x-stream-max-segment-size-bytes": 1000 });
  await cluster.api("PUT", `stream/${vhost}/log/tracking`, { offsets: { late: 0 } });
  await ui.signIn(`policies?vhost=${vhost}`);
  await ui.press("Add policy");
  await ui.dialog.getByLabel("Applies to").selectOption("streams");
  for (const preset of ["Max age", "Max bytes", "Segment size"]) await ui.press(preset, ui.dialog);
  await ui.enter(
    {
      Name: "short",
      Pattern: "^log$",
      "Value of max-age": "1D",
      "Value of max-length-bytes": "3000",
      "Value of stream-max-segment-size-bytes": "900",
    },
    ui.dialog,
  );
  await ui.press("Save", ui.dialog);
  const tighten = ui.dialog.getByRole("button", { name: "Save and tighten limits" });
  await expect(tighten.or(ui.row("short"))).toBeVisible();
  if (await tighten.isVisible()) await tighten.click();
  await expect(ui.row("short")).toContainText("streams");

  await ui.visit(`queues/${vhost}/log`);
  await expect(ui.card("Settings")).toContainText("max-age: 1D");
  await fill(client, "log", numbered("x".repeat(1000), 10));
  await expect(ui.stat("First offset")).toHaveText("7");
  await expect(ui.row("late").getByRole("cell")).toHaveText(["late 6 dropped unread", "0", "3", "See what is next"]);
  await ui.follow("See what is next");
  await expect(ui.main).toContainText("no longer has the messages before offset 7");
  await expect(ui.main).toContainText("Offsets 7–9 of 7–9");
});

test("a stream that is filling the disk needs attention", async ({ ui, page, vhost, client }) => {
  await makeStream(client, "log", ["first"]);
  // The real thing takes a share of this machine's disk.
  const trouble = { vhost, name: "log", problem: "stream_filling_disk", reason: "in about 3 h", oldest_message_age: 0 };
  await page.route("**/api/health/queues*", (route) => route.fulfill({ json: { total: 1, items: [trouble] } }));
  await ui.signIn("health");
  await expect(ui.card("Queues that need attention")).toContainText(/log.*Filling the disk.*in about 3 h/);
  await ui.follow("Browse");
  await expect(ui.messages()).toContainText(["first"]);
});
