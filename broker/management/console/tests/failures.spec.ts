import { expect, fill, test } from "./support/fixtures";

test("the overview of one virtual host shows its queues in trouble", async ({ ui, vhost, client }) => {
  await client.channel.assertQueue("held");
  await fill(client, "held", ["never acknowledged"]);
  await client.channel.get("held");
  await ui.signIn(`?vhost=${vhost}&age=1`);
  await expect(ui.card("Queues that need attention")).toContainText("held");
});

test("a request that fails is shown, and takes the good news with it", async ({ ui, page, vhost }) => {
  await ui.signIn("health");
  await expect(ui.main).toContainText("The cluster is healthy.");
  await expect(ui.card("n1")).toContainText("Safe to stop");
  const failing = /api\/(health|overview)/;
  for (const status of [503, 404]) {
    await page.route(failing, (route) => route.fulfill({ status }));
    for (const view of ["health", `?vhost=${vhost}`]) {
      await ui.visit(view);
      await expect(ui.main).toContainText(`Could not read which queues need attention. The server answered ${status}.`);
      await expect(ui.main).toContainText("Could not read the cluster’s health.");
      await expect(ui.main).not.toContainText(/is healthy|Safe to stop|No queue needs attention/);
    }
    await ui.visit(`vhosts/${vhost}`);
    await expect(ui.main).toContainText("Could not read its history.");
  }
});

test("a change without the broker’s answer is not reported as done", async ({ ui, page, vhost, client }) => {
  await client.channel.assertQueue("jobs");
  await ui.signIn(`queues/${vhost}/jobs`);
  await ui.press("Purge");
  await page.route("**/contents?*", (route) => route.abort());
  await ui.press("Purge", ui.dialog);
  await expect(ui.dialog.getByRole("alert")).toContainText("may or may not have been done");
  await page.route("**/{contents?*,definitions}", (route) => route.fulfill({ body: "<h1>Sign in to the proxy</h1>" }));
  await ui.press("Purge", ui.dialog);
  await expect(ui.dialog.getByRole("alert")).toContainText("not the broker’s");
  await ui.visit("definitions");
  await ui.press("Download");
  await expect(ui.main.getByRole("alert")).toContainText("not the broker’s");
});

test("a message that waits in a delayed exchange is not called published and confirmed", async ({
  ui,
  vhost,
  client: { channel },
}) => {
  await channel.assertExchange("later", "x-delayed-message", { arguments: { "x-delayed-type": "direct" } });
  await ui.signIn(`exchanges/${vhost}/later/publish`);
  await ui.press("+ Add header");
  await ui.enter({ "Name of header": "x-delay", "Value of header": "3600000" });
  await ui.press("Publish");
  await expect(ui.main).toContainText("no queue has it yet");
  await expect(ui.main).not.toContainText("confirmed");
  await ui.follow("See why");
  await expect(ui.main.locator(".notice.warning")).toContainText("is dropped");
});
