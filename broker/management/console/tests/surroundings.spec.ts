import { mkdirSync } from "node:fs";
import type { Server } from "node:http";
import { fileURLToPath } from "node:url";
import { test as base } from "@playwright/test";
import amqp from "amqplib";
import { Cluster, portOf } from "./support/cluster";
import { Console, expect } from "./support/fixtures";
import { type Certificate, makeCertificate, SCOPES, startProvider, startProxy } from "./support/surroundings";

const SAMPLE = fileURLToPath(
  new URL("../../../../cluster-tests/samples/definitions-rabbitmq-4.2.json", import.meta.url),
);

interface Site {
  certificate: Certificate;
  /** A free one, and the next few are too. */
  port: number;
  start: (settings: Record<string, string>) => Promise<Cluster>;
  servers: Server[];
}

const test = base.extend<{ site: Site }>({
  // The provider's own pages name a font on the web.
  site: async ({ context }, use, { parallelIndex, outputDir }) => {
    await context.route(
      (url) => url.hostname !== "127.0.0.1",
      (route) => route.abort(),
    );
    mkdirSync(outputDir, { recursive: true });
    const slot = parallelIndex * 2 + 1;
    let cluster: Cluster | undefined;
    const servers: Server[] = [];
    const start = async (settings: Record<string, string>) => (cluster = await Cluster.start(slot, settings));
    await use({ certificate: makeCertificate(outputDir), port: portOf(slot) + 32, start, servers });
    for (const server of servers) server.close().closeAllConnections();
    await cluster?.stop();
  },
});

test.use({ ignoreHTTPSErrors: true });

test("over TLS, RabbitMQ's definitions are previewed, imported and audited", async ({ page, context, site }) => {
  const { certificate, port } = site;
  const cluster = await site.start({
    QUORATE_HTTPS_LISTEN: `127.0.0.1:${port}`,
    QUORATE_TLS_CERT_FILE: certificate.cert,
    QUORATE_TLS_KEY_FILE: certificate.key,
  });
  const ui = new Console(page, `https://127.0.0.1:${port}`);
  await ui.signIn("definitions");
  expect(await context.cookies()).toMatchObject([{ secure: true, httpOnly: true }]);

  await page.getByLabel("File").setInputFiles(SAMPLE);
  await ui.press("Import…");
  await ui.dialog.getByText("Each change").click();
  await expect(ui.dialog).toContainText(/Add queue \S+ in /);
  await expect(ui.dialog).toContainText("user 'guest' can log in only from a node's own machine");
  expect(await cluster.api("GET", "queues")).toEqual([]);
  await ui.complete("Import");
  await expect(ui.main).toContainText(/Imported .*definitions-rabbitmq-4.2.json: added/);
  expect(await cluster.api("GET", "queues")).not.toEqual([]);

  await page.reload();
  await ui.visit("audit");
  await expect(ui.row("definitions.import")).toContainText(/guest.*from 127.0.0.1/);
});

test("it works behind a proxy with a path prefix", async ({ page, site }) => {
  const cluster = await site.start({});
  await cluster.api("PUT", "queues/%2F/behind", { durable: true });
  site.servers.push(await startProxy(site.port, site.certificate, "/tools/broker", cluster.nodes[0].http));
  const missed: string[] = [];
  page.on("response", (response) => response.status() === 404 && missed.push(response.url()));
  const ui = new Console(page, `https://127.0.0.1:${site.port}/tools/broker`);

  await ui.signIn("queues");
  await ui.follow("behind");
  await page.reload();
  await ui.press("Delete");
  await ui.complete("Delete");
  expect(await cluster.has("queues/%2F/behind")).toBe(false);
  await page.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByLabel("Username")).toBeVisible();
  expect(missed).toEqual([]);
});

test("a user signs in through the provider, and stays while tokens are renewed", async ({ page, site }) => {
  const { certificate, port } = site;
  const origin = `https://127.0.0.1:${port}/broker`;
  site.servers.push(await startProvider(port + 1, certificate, `${origin}/`, 8));
  const cluster = await site.start({
    QUORATE_OAUTH_RESOURCE_SERVER_ID: "rabbitmq",
    QUORATE_OAUTH_ISSUER: `https://127.0.0.1:${port + 1}`,
    QUORATE_OAUTH_CA_FILE: certificate.cert,
    QUORATE_OAUTH_CLIENT_ID: "console",
    QUORATE_OAUTH_CLIENT_SECRET: "of the console",
    QUORATE_OAUTH_CONSOLE_SCOPES: `openid ${SCOPES}`,
  });
  site.servers.push(await startProxy(port, certificate, "/broker", cluster.nodes[0].http));
  const ui = new Console(page, origin);
  const token = () =>
    page.evaluate(
      () => (JSON.parse(sessionStorage.getItem("quorate-token")!) as { access_token: string }).access_token,
    );

  await page.goto(`${origin}/?code=stolen&state=forged`);
  await expect(ui.main).toContainText("That sign-in did not begin in this tab");

  await ui.visit("queues");
  await ui.press("Use single sign-on");
  await page.getByPlaceholder("Enter any login").fill("ada");
  await page.getByPlaceholder("and password").fill("any");
  await page.getByRole("button", { name: "Sign-in" }).click();
  await page.getByRole("button", { name: "Continue" }).click();
  await expect(page.getByRole("heading", { name: "Queues" })).toBeVisible();
  await expect(page.getByRole("banner")).toContainText("ada");
  await expect(page.getByRole("link", { name: "Users" })).toBeHidden();
  expect(page.url()).toBe(`${origin}/#/queues`);

  const first = await token();
  await expect.poll(token).not.toBe(first);
  const connection = await amqp.connect(cluster.nodes[0].amqp.replace("guest:guest", `any:${await token()}`));
  const closed = new Promise<Error | undefined>((resolve) =>
    connection.on("error", () => undefined).on("close", resolve),
  );
  await (await connection.createChannel()).assertQueue("jobs-1");
  await expect(ui.names()).toContainText(["jobs-1"]);
  expect((await closed)?.message).toContain("the access token has expired");
  await ui.follow("jobs-1");
  await expect(ui.stat("Ready")).toHaveText("0");

  await page.getByRole("button", { name: "Sign out" }).click();
  await page.reload();
  await expect(page.getByLabel("Username")).toBeVisible();
});
