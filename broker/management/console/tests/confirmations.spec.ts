import { depthOf, expect, fill, makeDeadLetters, numbered, test } from "./support/fixtures";

const CHANGED = "Things have changed since you were asked.";

test("“Replay all” moves just what it asked about, once, though an answer is lost", async ({
  ui,
  page,
  cluster,
  vhost,
  client,
}) => {
  await makeDeadLetters(client, ["a", "b", "c"]);
  // From now on, whatever enters `jobs` dies again at once.
  await cluster.api("PUT", `policies/${vhost}/fatal`, { pattern: "^jobs$", definition: { "message-ttl": 0 } });
  await ui.signIn(`queues/${vhost}/failed/messages`);
  await ui.press("Replay all");
  await expect(ui.dialog).toContainText("Replay 3 messages");
  await fill(client, "jobs", numbered("late-", 50));
  await expect.poll(() => depthOf(client, "failed")).toBe(53);

  await page.route(
    "**/replay",
    async (route) => {
      await route.fetch();
      await expect.poll(() => depthOf(client, "failed")).toBe(53);
      await route.abort();
    },
    { times: 1 },
  );
  await ui.press("Replay", ui.dialog);
  await expect(ui.dialog).toContainText("3 messages had left this queue already.");
  expect(await cluster.api("GET", `queues/${vhost}/jobs`)).toMatchObject({ message_stats: { publish: 3 + 50 + 3 } });
});

for (const verb of ["Purge", "Delete"]) {
  test(`${verb} counts afresh, and asks again about messages that came later`, async ({
    ui,
    page,
    cluster,
    vhost,
    client,
  }) => {
    await client.channel.assertQueue("jobs");
    await ui.signIn(`queues/${vhost}/jobs`);
    await expect(ui.stat("Ready")).toHaveText("0");
    await page.getByRole("button", { name: /^Live/ }).click();
    await fill(client, "jobs", ["a", "b"]);
    await ui.press(verb);
    await expect(ui.dialog).toContainText(/its 2 (ready )?messages/);

    await fill(client, "jobs", ["c"]);
    await ui.dialog.getByRole("button", { name: verb }).dblclick({ delay: 100 });
    await expect(ui.dialog).toContainText(new RegExp(`${CHANGED}.*its 3 (ready )?messages`));
    // Only the broker can see this one in time.
    await page.route("**/jobs{,/contents}?if-revision=*", async (route) => {
      await fill(client, "jobs", ["d"]);
      await route.continue();
    });
    await ui.press(verb, ui.dialog);
    await expect(ui.dialog).toContainText(/its 4 (ready )?messages/);
    expect(await depthOf(client, "jobs")).toBe(4);

    await ui.dialog.getByLabel("Include messages that arrive meanwhile").check();
    await fill(client, "jobs", ["e"]);
    await ui.complete(verb);
    if (verb === "Purge") expect(await depthOf(client, "jobs")).toBe(0);
    else expect(await cluster.has(`queues/${vhost}/jobs`)).toBe(false);
  });
}

test("deleting a virtual host or a delayed exchange asks again about more messages", async ({
  ui,
  cluster,
  vhost,
  client: { channel },
}) => {
  await channel.assertExchange("later", "x-delayed-message", { arguments: { "x-delayed-type": "direct" } });
  const delay = () => {
    channel.publish("later", "", Buffer.from("wake up"), { headers: { "x-delay": 3_600_000 } });
    return channel.waitForConfirms();
  };
  await ui.signIn(`exchanges/${vhost}/later`);
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("0 delayed messages");
  await delay();
  await ui.press("Delete", ui.dialog);
  await expect(ui.dialog).toContainText("1 delayed message");

  await ui.visit(`vhosts/${vhost}`);
  await ui.press("Delete");
  await expect(ui.dialog).toContainText("their 1 message");
  await delay();
  await ui.enter({ "Type its name to confirm": vhost }, ui.dialog);
  await ui.press("Delete", ui.dialog);
  await expect(ui.dialog).toContainText("their 2 messages");
  expect(await cluster.has(`exchanges/${vhost}/later`)).toBe(true);

  await ui.complete("Cancel");
  await cluster.api("POST", `vhosts/${vhost}/deletion/protection`);
  await expect(ui.main).toContainText("It is protected from deletion.");
  await expect(ui.main.getByRole("button", { name: "Delete" })).toBeHidden();
});

test("a policy that lowers a limit asks first, also by its deletion", async ({ ui, cluster, vhost, client }) => {
  await client.channel.assertQueue("jobs");
  await fill(client, "jobs", numbered("job-", 50));
  const policy = (length: number, priority: number) => ({
    pattern: "^jobs$",
    priority,
    definition: { "max-length": length },
  });
  await cluster.api("PUT", `policies/${vhost}/roomy`, policy(100, 1));
  await cluster.api("PUT", `policies/${vhost}/tight`, policy(3, 0));
  await ui.signIn(`policies?vhost=${vhost}`);
  await ui.press("Delete", ui.row("roomy"));
  await expect(ui.dialog).toContainText("drops 47 messages at once");
  await ui.complete("Cancel");

  await ui.press("Edit", ui.row("roomy"));
  await ui.complete("Save", { "Value of max-length": "200" });
  await ui.press("Edit", ui.row("roomy"));
  await ui.enter({ "Value of max-length": "40" }, ui.dialog);
  await ui.press("Save", ui.dialog);
  await expect(ui.dialog).toContainText("drops 10 messages at once");
  await ui.enter({ "Value of max-length": "30" }, ui.dialog);
  await ui.press("Save and tighten limits", ui.dialog);
  await expect(ui.dialog).toContainText("drops 20 messages at once");
  expect(await depthOf(client, "jobs")).toBe(50);
  await ui.complete("Save and tighten limits");
  await expect.poll(() => depthOf(client, "jobs")).toBe(30);
});

test("a grant replaces no other, and a stale form saves nothing", async ({ ui, cluster, vhost }) => {
  const grant = { configure: "^old", write: "^old", read: "^old", exchange: "amq.topic" };
  await cluster.api("PUT", `users/${vhost}-app`, { password_hash: "" });
  for (const list of ["permissions", "topic-permissions"])
    await cluster.api("PUT", `${list}/${vhost}/${vhost}-app`, grant);
  await cluster.api("PUT", `policies/${vhost}/old`, { pattern: "^old", definition: { "max-length": 1 } });
  await ui.signIn(`permissions/topic?vhost=${vhost}`);
  await ui.press("Grant permission");
  await ui.enter({ User: `${vhost}-app`, Exchange: "amq.topic" }, ui.dialog);
  await ui.press("Grant", ui.dialog);
  await expect(ui.dialog.getByRole("alert")).toContainText("exists already");
  await ui.complete("Grant", { Exchange: "other" });

  await ui.press("Edit", ui.row("amq.topic"));
  await expect(ui.dialog.getByLabel("Write")).toHaveValue("^old");
  await cluster.api("PUT", `topic-permissions/${vhost}/${vhost}-app`, { ...grant, read: "^new" });
  await ui.press("Save", ui.dialog);
  await expect(ui.dialog.getByRole("alert")).toContainText("Not saved: it has been changed meanwhile.");
  await ui.complete("Cancel");

  for (const [view, row, path] of [
    [`permissions/topic?vhost=${vhost}`, "^new", `topic-permissions/${vhost}/${vhost}-app/amq.topic`],
    [`permissions?vhost=${vhost}`, "^old", `permissions/${vhost}/${vhost}-app`],
    [`policies?vhost=${vhost}`, "^old", `policies/${vhost}/old`],
    [`users?search=${vhost}-app`, `${vhost}-app`, `users/${vhost}-app`],
    [`vhosts?search=^${vhost}$&regex=true`, vhost, `vhosts/${vhost}`],
  ] as const) {
    await ui.visit(view);
    await ui.press("Edit", ui.row(row));
    await expect(ui.dialog).toBeVisible();
    await cluster.api("DELETE", path);
    await ui.press("Save", ui.dialog);
    await expect(ui.dialog.getByRole("alert"), path).toContainText("Not saved: it has been deleted meanwhile.");
    await ui.complete("Cancel");
    expect(await cluster.has(path)).toBe(false);
  }
});

test.describe("with one administrator", () => {
  test.use({ ownCluster: true });

  test("they keep their tag, and are told before an import replaces their password", async ({
    ui,
    page,
    cluster,
    vhost,
    client,
  }) => {
    await ui.signIn("users/guest");
    await ui.press("Edit", ui.main.locator("header.heading"));
    await ui.dialog.getByRole("checkbox", { name: /^administrator/ }).uncheck();
    await ui.press("Save", ui.dialog);
    await expect(ui.dialog.getByRole("alert")).toContainText("last administrator");
    await ui.complete("Cancel");

    await client.channel.assertQueue("jobs");
    await fill(client, "jobs", numbered("job-", 50));
    const definitions = {
      users: [{ name: "guest", password: "other", tags: ["administrator"] }],
      queues: [{ vhost: "/", name: "added", durable: true }],
      policies: [{ vhost, name: "tight", pattern: ".*", definition: { "max-length": 3 } }],
    };
    await ui.visit("definitions");
    await page
      .getByLabel("File")
      .setInputFiles({ name: "all.json", mimeType: "text/plain", buffer: Buffer.from(JSON.stringify(definitions)) });
    await ui.enter({ "Only this virtual host": "/" }, ui.card("Import"));
    await ui.press("Import…");
    await expect(ui.dialog).toContainText(new RegExp(`It adds 1 queue\\..*Skipped.*${vhost}`));
    await ui.complete("Cancel");

    await ui.enter({ "Only this virtual host": "" }, ui.card("Import"));
    await ui.press("Import…");
    await expect(ui.dialog).toContainText(/drops 47 messages at once.*guest: password\. This is you/);
    expect(await cluster.has("queues/%2F/added")).toBe(false);
    await ui.complete("Import");
    // The page has acted on the first refusal by the time that it asks again.
    for (let checks = 0; checks < 2; checks++) {
      await page.waitForResponse((response) => response.url().endsWith("/whoami") && response.status() === 401);
    }
    await expect(ui.main).toContainText(/Imported all\.json.*replaced 1 user.*guest: password/);
    await expect.poll(() => depthOf(client, "jobs")).toBe(3);
    await page.getByRole("link", { name: "Queues" }).click();
    await expect(ui.main).toContainText("Sign in to Quorate");
  });
});
