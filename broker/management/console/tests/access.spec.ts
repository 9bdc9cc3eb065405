import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { depthOf, expect, fill, test } from "./support/fixtures";

const MARKUP = "<img src=x onerror=alert(1)>";

test("a sign-in leads to the view asked for, survives a reload, and leaves no password behind", async ({
  ui,
  page,
  cluster,
  context,
}) => {
  const password = "correct horse ✓";
  await cluster.api("PUT", "users/keeper", { password, tags: "administrator" });
  await ui.visit("users");
  await ui.enter({ Username: "keeper", Password: "wrong" });
  await ui.press("Sign in");
  await expect(page.getByRole("alert")).toBeVisible();

  await ui.signIn("users", "keeper", password);
  await page.reload();
  await expect(ui.row("keeper")).toBeVisible();
  expect(await page.evaluate(() => [localStorage.length, sessionStorage.length, document.cookie])).toEqual([0, 0, ""]);
  const cookies = await context.cookies();
  expect(cookies).toMatchObject([{ httpOnly: true, sameSite: "Strict" }]);
  for (const text of [cookies[0]!.value, Buffer.from(cookies[0]!.value, "base64").toString()]) {
    expect(text).not.toContain("horse");
  }

  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByRole("heading", { name: "Sign in to Quorate" })).toBeVisible();
  await page.reload();
  await expect(page.getByRole("heading", { name: "Sign in to Quorate" })).toBeVisible();
});

test("a user who is deleted is returned to the sign-in form", async ({ ui, page, cluster }) => {
  await cluster.api("PUT", "users/leaver", { password: "leaver", tags: "management" });
  await ui.signIn("connections", "leaver");
  await cluster.api("DELETE", "users/leaver");
  await ui.visit("queues");
  await expect(page.getByRole("heading", { name: "Sign in to Quorate" })).toBeVisible();
});

test("a user with few rights sees only their own, and is told why a change is refused", async ({
  ui,
  page,
  cluster,
  vhost,
  client,
}) => {
  await cluster.api("PUT", "users/intern", { password: "intern", tags: "management" });
  await cluster.api("PUT", `permissions/${vhost}/intern`, { configure: "^$", write: "^$", read: "^public$" });
  await cluster.api("PUT", "queues/%2F/elsewhere", { durable: true });
  for (const queue of ["public", "secret"]) {
    await client.channel.assertQueue(queue);
    await fill(client, queue, [`${queue} body`]);
  }
  await ui.signIn("queues", "intern");
  await expect(ui.names()).toHaveText(["public", "secret"]);
  await expect(page.getByRole("navigation", { name: "Main" })).not.toContainText(/Users|Permissions|Definitions/);

  await ui.press("Delete", ui.row("public"));
  await ui.press("Delete", ui.dialog);
  await expect(ui.dialog.getByRole("alert")).toContainText("refused for user 'intern'");
  expect(await depthOf(client, "public")).toBe(1);

  await ui.visit(`queues/${vhost}/public/messages`);
  await expect(ui.messages()).toContainText(["public body"]);
  await ui.visit(`queues/${vhost}/secret/messages`);
  await expect(ui.main.getByRole("alert")).toContainText("refused for user 'intern'");
  await ui.visit("users");
  await expect(ui.main).toContainText("This page needs the tag “administrator”");
  await ui.visit("health");
  await expect(ui.main).toContainText("Nodes and shards are shown to users with the tag “monitoring”");
  await ui.visit("connections");
  await expect(ui.main).toContainText("No connections");
  await ui.visit("policies");
  await expect(ui.main).toContainText("No policies");
  await expect(ui.main.getByRole("button", { name: "Add policy" })).toBeHidden();
  await ui.visit("");
  await expect(ui.stat("Queues")).toHaveText("2");
});

test("markup in names, keys, headers and bodies stays text", async ({ ui, page, vhost, client }) => {
  await client.channel.assertQueue(MARKUP, { arguments: { [MARKUP]: MARKUP } });
  await client.channel.bindQueue(MARKUP, "amq.direct", MARKUP);
  await fill(client, MARKUP, [MARKUP, JSON.stringify({ [MARKUP]: "</pre><script>alert(2)</script>" })], {
    headers: { [MARKUP]: MARKUP, "x-death": [null, 7, { queue: MARKUP, reason: MARKUP, time: 1e300 }] },
  });
  const expectOnlyText = () => expect(page.locator("main :is(img, script), dialog img")).toHaveCount(0);

  await ui.signIn(`queues?vhost=${vhost}`);
  await ui.follow(MARKUP);
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(MARKUP);
  await expect(ui.card("Settings")).toContainText(`${MARKUP}: ${MARKUP}`);
  await ui.press("Delete");
  await expect(ui.dialog.getByRole("heading")).toHaveText(`Delete queue ${MARKUP}?`);
  await expectOnlyText();
  await ui.complete("Cancel");

  await ui.follow("Messages");
  for (const position of [0, 1]) await ui.messages().nth(position).getByRole("button").click();
  await expect(ui.main.locator("pre")).toContainText([MARKUP, "</pre><script>alert(2)</script>"]);
  await expect(ui.messages().first()).toContainText(`${MARKUP}: ${MARKUP}`);
  await expectOnlyText();

  await ui.visit(`explain?vhost=${vhost}&exchange=amq.direct&key=${encodeURIComponent(MARKUP)}`);
  await expect(ui.card("Route").getByRole("link", { name: MARKUP })).toBeVisible();
  await expectOnlyText();
});

test("the page comes with a strict policy, and with the licences of its libraries", async ({
  page,
  cluster,
  request,
}) => {
  const origin = cluster.nodes[1].http;
  const policy = (await page.goto(origin))!.headers()["content-security-policy"];
  for (const rule of ["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'"])
    expect(policy).toContain(rule);
  expect(policy).not.toMatch(/unsafe|\*|data:|http/);
  await expect(page.evaluate(() => (document.body.innerHTML = "<b></b>"))).rejects.toThrow("TrustedHTML");

  const licences = await (await request.get(`${origin}/console/licenses.txt`)).text();
  expect(licences).toMatch(/preact [\d.]+\s+The MIT License[^]+uplot [\d.]+\s+The MIT License/);
  expect((await request.get(`${origin}/console/missing.js`)).status()).toBe(404);
  expect((await request.post(`${origin}/`)).status()).toBe(405);
});

test("a page of another origin cannot use the session", async ({ ui, context, cluster, vhost, client }) => {
  await client.channel.assertQueue("guarded");
  await ui.signIn("queues");
  // Another port of the same host is the hardest case, because the browser sends it the cookie too.
  const server = createServer((_, response) => response.end("another origin")).listen(0, "127.0.0.1");
  await once(server, "listening");
  const other = await context.newPage();
  await other.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  const url = `${cluster.nodes[0].http}/api/exchanges/${vhost}/amq.default/publish`;
  const body = JSON.stringify({ routing_key: "guarded", payload: "forged", payload_encoding: "string" });
  const init = { method: "POST", credentials: "include", body, headers: { "X-Requested-With": "test" } } as const;
  const send = (from: typeof other, mode: RequestMode) =>
    from.evaluate(
      ([url, init]) =>
        fetch(url, init).then(
          ({ ok }) => ok,
          () => false,
        ),
      [url, { ...init, mode }] as const,
    );

  expect(await send(other, "cors")).toBe(false);
  await send(other, "no-cors");
  expect(await depthOf(client, "guarded")).toBe(0);
  expect(await send(ui.page, "cors")).toBe(true);
  expect(await depthOf(client, "guarded")).toBe(1);
  await other.close();
  server.close();
});
