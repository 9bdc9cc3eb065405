import { depthOf, expect, fill, numbered, test } from "./support/fixtures";

test("a link shows its state, lag and last error, and is paused and started", async ({
  ui,
  cluster,
  vhost,
  client,
}) => {
  await client.channel.assertQueue("from");
  await fill(client, "from", numbered("order-", 12));
  const value = { "src-uri": `amqp:///${vhost}`, "src-queue": "from", "dest-uri": `amqp:///${vhost}` };
  await cluster.api("PUT", `parameters/shovel/${vhost}/mover`, {
    value: { ...value, "dest-exchange": "<b>later</b>" },
  });

  await ui.signIn(`links?vhost=${vhost}`);
  await expect(ui.row("mover")).toContainText(/failing.*12.*no exchange '<b>later<\/b>'/);
  await ui.press("Pause");
  await ui.complete("Pause");
  await expect(ui.row("mover")).toContainText("paused");

  await client.channel.assertExchange("<b>later</b>", "fanout");
  await ui.press("Start");
  await ui.complete("Start");
  await expect(ui.row("mover")).toContainText("running");
  await expect.poll(() => depthOf(client, "from")).toBe(0);
  await cluster.api("DELETE", `parameters/shovel/${vhost}/mover`);
});
