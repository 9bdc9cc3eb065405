import { once } from "node:events";
import rhea from "rhea";
import { expect, fill, numbered, test } from "./support/fixtures";

const MARKUP = `<img src=x onerror="alert(1)">`;

test("a connection of AMQP 1.0 has links in place of channels", async ({ ui, cluster, vhost, client }) => {
  await client.channel.assertQueue("jobs");
  await fill(client, "jobs", numbered("job", 5));
  const connection = rhea.create_container({ id: "till-7" }).connect({
    host: "127.0.0.1",
    port: Number(new URL(cluster.nodes[0].amqp).port),
    hostname: `vhost:${vhost}`,
    username: "guest",
    password: "guest",
    reconnect: false,
    properties: { connection_name: "till" },
  });
  try {
    const source = "/queues/jobs";
    connection.open_receiver({ name: MARKUP, source, credit_window: 0, autoaccept: false }).add_credit(2);
    await once(connection.open_sender({ name: "orders", target: "/exchanges/amq.topic/order" }), "sendable");

    await ui.signIn(`connections?vhost=${vhost}`);
    await expect(ui.row("till")).toContainText("AMQP 1.0");
    await ui.follow("till");
    await expect(ui.card("Client")).toContainText("Containertill-7");
    await expect(ui.card("Consumers")).not.toContainText("unlimited");
    const cellsOf = (name: string) => ui.card("Links").getByRole("row").filter({ hasText: name }).getByRole("cell");
    await expect(cellsOf(MARKUP)).toHaveText([MARKUP, "0", "receives", "jobs", "0", "2", "2"]);
    await expect(cellsOf("orders")).toHaveText([
      "orders",
      "0",
      "sends",
      "/exchanges/amq.topic/order",
      "2,048",
      "0",
      "0",
    ]);
    await expect(ui.main).not.toContainText("Channels");

    await ui.card("Links").getByRole("link", { name: "jobs" }).click();
    await expect(ui.card("Consumers")).toContainText("guest, AMQP 1.0");
  } finally {
    connection.close();
  }
});
