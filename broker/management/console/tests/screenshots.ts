// Not a test: saves a picture of every view in both themes and on a phone, after TRAFFIC_SECONDS of traffic.

import { setTimeout } from "node:timers/promises";
import { type Client, expect, test } from "./support/fixtures";
import { openShop, publishOrder, VIEWS } from "./support/shop";

const FOLDER = "../../../build/console-screenshots";
const TRAFFIC_SECONDS = Number(process.env.TRAFFIC_SECONDS ?? 600);
const TICK_MS = 200;

function startTraffic(checkout: Client): NodeJS.Timeout {
  let tick = 0;
  let number = 1000;
  return setInterval(() => {
    tick++;
    const orders = 7 + 2.5 * Math.sin(tick / 260) + 1.5 * Math.sin(tick / 47) + Math.random() * 2;
    for (let made = 0; made < orders; made++) {
      publishOrder(checkout, "order.placed", ++number);
      publishOrder(checkout, "order.paid", number);
    }
    if (Math.random() < orders / 12) publishOrder(checkout, "product.changed", number);
  }, TICK_MS);
}

test("screenshots", async ({ ui, page, cluster }) => {
  const save = async (name: string) => {
    for (const colorScheme of ["light", "dark"] as const) {
      await page.emulateMedia({ colorScheme });
      await expect(page.locator("html")).toHaveCSS("color-scheme", colorScheme);
      await page.mouse.move(0, 0);
      // The charts are drawn again in the frames that follow.
      for (let frame = 0; frame < 6; frame++) await page.evaluate(() => new Promise(requestAnimationFrame));
      await page.screenshot({ path: `${FOLDER}/${name}-${colorScheme}.png`, fullPage: !name.startsWith("dialog") });
    }
  };
  const show = async (view: string, text: string) => {
    await ui.visit(view);
    await expect(ui.main).toContainText(text);
    if (view.includes("/messages")) await ui.messages().first().getByRole("button").first().click();
  };
  const [checkout] = await openShop(cluster);
  const traffic = startTraffic(checkout);
  await setTimeout(TRAFFIC_SECONDS * 1000);

  await ui.visit("");
  await expect(page.getByLabel("Username")).toBeVisible();
  await save("sign-in");
  await ui.signIn("connections");
  await ui.follow("payment-worker");
  await expect(ui.main).toContainText("confirms");
  await save("connection");
  for (const [name, [view, text]] of Object.entries(VIEWS)) {
    await show(view, text);
    await save(name);
  }
  for (const [view, button] of [
    ["queues", "Add queue"],
    ["bindings", "Add binding"],
    ["users", "Add user"],
    ["policies", "Add policy"],
    ["permissions", "Grant permission"],
    ["vhosts/shop", "Delete"],
    ["queues/shop/payments.failed/messages", "Replay all"],
  ] as const) {
    await ui.visit(view);
    await ui.press(button);
    await expect(ui.dialog).toBeVisible();
    await save(`dialog-${button.toLowerCase().replace(" ", "-")}`);
  }
  await page.keyboard.press("Escape");

  const desktop = page.viewportSize()!;
  await page.setViewportSize({ width: 375, height: 760 });
  for (const [name, [view, text]] of Object.entries(VIEWS)) {
    await show(view, text);
    await page.screenshot({ path: `${FOLDER}/phone/${name}.png` });
  }
  await page.setViewportSize(desktop);

  await show("queues/shop/payments.failed/messages", "A-48200");
  await ui.press("Replay all");
  await ui.press("Replay", ui.dialog);
  await expect(ui.dialog).toContainText("Replayed");
  await save("dialog-replayed");
  clearInterval(traffic);
  cluster.nodes[2].kill();
  await show("health", "degraded.");
  await save("health-degraded");
  cluster.nodes[0].kill();
  await expect(ui.main).toContainText("stale");
  await save("stale");
});
