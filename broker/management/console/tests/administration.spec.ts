import { readFile } from "node:fs/promises";
import { connect, expect, test } from "./support/fixtures";

test("a user is added, given permissions, edited and deleted", async ({ ui, cluster, vhost }) => {
  await ui.signIn(`users?vhost=${vhost}`);
  await ui.press("Add user");
  await ui.enter({ Name: "guest", Password: "secret", "Password again": "secret" }, ui.dialog);
  await ui.press("Add user", ui.dialog);
  await expect(ui.dialog.getByRole("alert")).toContainText("exists already");
  await ui.complete("Add user", { Name: "billing" });
  await expect(ui.main).toContainText("This user cannot connect yet");
  await ui.press("Edit");
  await ui.dialog.getByRole("checkbox", { name: /^monitoring/ }).check();
  await ui.complete("Save");
  await ui.press("Grant permission");
  await ui.complete("Grant", { Configure: "^billing" });
  expect(await cluster.api("GET", "users/billing")).toMatchObject({ tags: ["monitoring"] });
  await (await connect(cluster.nodes[1], vhost, "billing", "billing:secret")).connection.close();

  await ui.visit(`permissions?vhost=${vhost}&search=bill`);
  await ui.press("Edit", ui.row("^billing"));
  await ui.complete("Save", { Read: "^$" });
  const path = `permissions/${vhost}/billing`;
  expect(await cluster.api("GET", path)).toMatchObject({ configure: "^billing", write: ".*", read: "^$" });
  await ui.press("Revoke", ui.row("billing"));
  await ui.complete("Revoke");
  expect(await cluster.has(path)).toBe(false);

  await ui.follow("Topics");
  await ui.press("Grant permission");
  await ui.complete("Grant", { User: "billing", Exchange: "amq.topic", Write: "^eu" });
  await ui.press("Revoke", ui.row("^eu"));
  await ui.complete("Revoke");
  await expect(ui.main).toContainText("No topic permissions");

  await ui.visit("users");
  await ui.press("Delete", ui.row("billing"));
  await ui.complete("Delete");
  expect(await cluster.has("users/billing")).toBe(false);
});

test("a virtual host is added, and deleted only once its name is typed", async ({ ui, cluster }) => {
  await ui.signIn("vhosts");
  await ui.press("Add virtual host");
  await ui.complete("Add virtual host", { Name: "team/a", Description: "Staging", Tags: "eu, test" });
  await expect(ui.names()).toHaveText(["guest"]);
  expect(await cluster.api("GET", "vhosts/team%2Fa")).toMatchObject({ description: "Staging", tags: ["eu", "test"] });
  await ui.press("Delete");
  await ui.enter({ "Type its name to confirm": "team" }, ui.dialog);
  await ui.press("Delete", ui.dialog);
  await expect(ui.dialog.getByRole("alert")).toBeVisible();
  expect(await cluster.has("vhosts/team%2Fa")).toBe(true);
  await ui.complete("Delete", { "Type its name to confirm": "team/a" });
  expect(await cluster.has("vhosts/team%2Fa")).toBe(false);
});

for (const [noun, view] of [
  ["policy", "policies"],
  ["operator policy", "policies/operator"],
]) {
  test(`a new ${noun} applies to a queue, and is edited and deleted`, async ({ ui, cluster, vhost, client }) => {
    await client.channel.assertQueue("jobs");
    const applied = async () => (await cluster.api("GET", `queues/${vhost}/jobs`)).effective_policy_definition;
    await ui.signIn(`${view}?vhost=${vhost}`);
    await ui.press(`Add ${noun}`);
    await ui.press("Max length", ui.dialog);
    await ui.enter({ Name: "bounded", Pattern: "^jobs$", "Value of max-length": "5" }, ui.dialog);
    await ui.press("Save", ui.dialog);
    await ui.complete("Save and tighten limits");
    expect(await applied()).toEqual({ "max-length": 5 });
    await ui.press("Edit");
    await ui.press("Message TTL", ui.dialog);
    await ui.enter({ "Value of message-ttl": "60000" }, ui.dialog);
    await ui.press("Save", ui.dialog);
    await expect(ui.dialog).toContainText("gets message-ttl 60000");
    await ui.complete("Save and tighten limits");
    expect(await applied()).toEqual({ "max-length": 5, "message-ttl": 60000 });
    await ui.press("Delete");
    await ui.complete("Delete");
    expect(await applied()).toEqual({});
  });
}

test("definitions are exported, and imported again as an editor may have saved them", async ({
  ui,
  page,
  cluster,
  vhost,
  client,
}) => {
  await client.channel.assertQueue("kept");
  await ui.signIn("definitions");
  await ui.enter({ "Only this virtual host": vhost }, ui.card("Export"));
  const [download] = await Promise.all([page.waitForEvent("download"), ui.press("Download")]);
  const exported = JSON.parse(await readFile(await download.path(), "utf8")) as { queues: object[] };
  expect(exported.queues).toMatchObject([{ name: "kept" }]);
  await client.channel.deleteQueue("kept");

  const upload = async (text: string) => {
    await page
      .getByLabel("File")
      .setInputFiles({ name: "saved.json", mimeType: "text/plain", buffer: Buffer.from(text) });
    await ui.press("Import…");
  };
  await ui.enter({ "Only this virtual host": vhost }, ui.card("Import"));
  await upload("{ broken");
  await expect(ui.main.getByRole("alert")).toContainText("JSON");
  await upload('{"name": "some-package", "version": "1.0.0"}');
  await expect(ui.main.getByRole("alert")).toContainText("definitions");
  exported.queues.push({ name: "amq.log", durable: true });
  await upload(`\uFEFF${JSON.stringify(exported, null, 2).replaceAll("\n", "\r\n")}\r\n`);
  await expect(ui.dialog).toContainText(/It adds 1 queue.*Skipped.*log/);
  expect(await cluster.has(`queues/${vhost}/kept`)).toBe(false);
  await ui.complete("Import");
  await expect(ui.main).toContainText("Imported part of saved.json: added 1 queue.");
  await expect(ui.main).toContainText(/Skipped.*log/);
  expect(await cluster.has(`queues/${vhost}/kept`)).toBe(true);
});
