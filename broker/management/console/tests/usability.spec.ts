import { expect, fill, test } from "./support/fixtures";
import { openShop, VIEWS } from "./support/shop";

test("the keyboard alone signs in, finds a queue and deletes it", async ({ ui, page, cluster, vhost, client }) => {
  for (const queue of ["keep", "remove"]) await client.channel.assertQueue(queue);
  const { keyboard } = page;
  await ui.visit(`queues?vhost=${vhost}`);
  await expect(page.getByLabel("Username")).toBeFocused();
  await keyboard.type("guest");
  await keyboard.press("Tab");
  await keyboard.type("guest\n");
  await expect(ui.names()).toHaveCount(2);
  await keyboard.type("/rem");
  await expect(ui.names()).toHaveText(["remove"]);

  const button = ui.row("remove").getByRole("button");
  for (let tabs = 0; tabs < 20 && !(await button.evaluate((element) => element.matches(":focus"))); tabs++) {
    await keyboard.press("Tab");
  }
  await keyboard.press("Enter");
  await expect(ui.dialog.getByRole("button", { name: "Cancel" })).toBeFocused();
  await keyboard.press("Escape");
  await expect(button).toBeFocused();
  await keyboard.press("Enter");
  await expect(ui.dialog).toBeVisible();
  await keyboard.press("Tab");
  await keyboard.press("Enter");
  await expect(ui.main).toContainText("No queues match");
  expect(await cluster.has(`queues/${vhost}/remove`)).toBe(false);
});

test("the theme follows the system until another is chosen", async ({ ui, page }) => {
  const root = page.locator("html");
  await page.emulateMedia({ colorScheme: "dark" });
  await ui.signIn("");
  await expect(root).toHaveCSS("color-scheme", "dark");
  await page.getByRole("button", { name: "Use the light theme" }).click();
  await page.reload();
  await expect(root).toHaveCSS("color-scheme", "light");
});

test("a page updates itself, unless it is paused", async ({ ui, page, vhost, client }) => {
  await client.channel.assertQueue("watched");
  await page.clock.install();
  await ui.signIn(`queues/${vhost}/watched`);
  await expect(ui.stat("Ready")).toHaveText("0");
  await page.getByRole("button", { name: /^Live/ }).click();
  let reads = 0;
  page.on("request", () => reads++);
  await fill(client, "watched", ["one"]);
  await page.clock.runFor(60_000);
  expect(reads).toBe(0);
  await page.getByRole("button", { name: /^Paused/ }).click();
  await expect(ui.stat("Ready")).toHaveText("1");
});

test("an address that names nothing says so", async ({ ui }) => {
  await ui.signIn("nowhere");
  await expect(ui.main).toContainText("No such page");
  await ui.visit("queues/%E0%A4%A");
  await expect(ui.main).toContainText("No such page");
  await ui.visit("explain?vhost=/&exchange=amq.direct&headers=[");
  await expect(ui.main.getByRole("alert")).toContainText("not a JSON object");
});

test.describe("on a phone", () => {
  test.use({ ownCluster: true, viewport: { width: 375, height: 700 } });

  test("every view has a URL and fits the screen", async ({ ui, page, cluster }) => {
    await openShop(cluster);
    await ui.signIn("");
    await page.getByRole("button", { name: "Menu" }).click();
    await page.getByRole("navigation", { name: "Main" }).getByRole("link", { name: "Users" }).click();
    await expect(ui.row("grafana")).toBeVisible();
    await expect(page.getByRole("navigation", { name: "Main" })).toBeHidden();
    for (const [view, text] of Object.values(VIEWS)) {
      await ui.visit(view);
      await expect(ui.main, view).toContainText(text);
      expect(await page.evaluate(() => document.documentElement.scrollWidth), view).toBe(375);
    }
  });
});
