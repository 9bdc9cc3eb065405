import type { Page } from "@playwright/test";
import type * as Stomp from "@stomp/stompjs";
import type Mqtt from "mqtt";
import { fileURLToPath } from "node:url";
import { expect, test } from "./support/fixtures";

// What the libraries' bundles give a page.
declare const mqtt: typeof Mqtt;
declare const StompJs: typeof Stomp;

const MARKUP = `<img src=x onerror="alert(1)">`;
const NOT_UTF_8 = [0xff, 0x00, 0xfe, 0x80];
const LONG_TEXT = "süß €".repeat(40_000);

/** A second tab, for an application that loads one library. */
async function openApplication(beside: Page, bundle: string): Promise<Page> {
  const page = await beside.context().newPage();
  await page.addScriptTag({ path: fileURLToPath(new URL(`../node_modules/${bundle}`, import.meta.url)) });
  return page;
}

for (const [protocolVersion, label] of [
  [4, "Web MQTT 3.1.1"],
  [5, "Web MQTT 5.0"],
] as const) {
  test(`a page sends and receives over ${label}, and is listed by its client id`, async ({ ui, cluster, vhost }) => {
    const application = await openApplication(ui.page, "mqtt/dist/mqtt.min.js");
    const received = await application.evaluate(
      async ({ url, options, texts }) => {
        const device = await mqtt.connectAsync(url, options, false);
        await device.subscribeAsync("till/+", { qos: 1 });
        const messages: string[][] = [];
        for (const text of texts) {
          const next = new Promise<string[]>((resolve) =>
            device.once("message", (topic, body) => resolve([topic, body.toString()])),
          );
          await device.publishAsync("till/7", text, { qos: 1 });
          messages.push(await next);
        }
        return messages;
      },
      {
        url: cluster.nodes[1].webMqtt,
        options: { protocolVersion, clientId: MARKUP, username: `${vhost}:guest`, password: "guest" },
        texts: ["open", LONG_TEXT],
      },
    );
    expect(received).toEqual([
      ["till/7", "open"],
      ["till/7", LONG_TEXT],
    ]);

    await ui.page.bringToFront();
    await ui.signIn(`connections?vhost=${vhost}`);
    await expect(ui.row(MARKUP)).toContainText(label);
    await ui.follow(MARKUP);
    await expect(ui.card("Client")).toContainText(`Client id${MARKUP}`);
    await expect(ui.main).not.toContainText("Channels");
    await ui.card("Consumers").getByRole("link", { name: "mqtt-subscription-" }).first().click();
    await expect(ui.card("Consumers")).toContainText(`${MARKUP}guest, ${label}`);
  });
}

test("a page sends and receives text and bytes over STOMP", async ({ ui, cluster, vhost, client }) => {
  await client.channel.assertQueue("orders");
  const application = await openApplication(ui.page, "@stomp/stompjs/bundles/stomp.umd.min.js");
  const received = await application.evaluate(
    ({ brokerURL, host, text, bytes }) =>
      new Promise<unknown[]>((resolve, reject) => {
        const bodies: unknown[] = [];
        const stomp = new StompJs.Client({ brokerURL, connectHeaders: { login: "guest", passcode: "guest", host } });
        stomp.onStompError = ({ headers }) => reject(new Error(headers.message));
        stomp.onWebSocketClose = ({ code }: CloseEvent) => reject(new Error(`the WebSocket closed with ${code}`));
        stomp.onConnect = () => {
          stomp.subscribe("/topic/news", ({ headers, body, binaryBody }) => {
            bodies.push(headers.kind === "bytes" ? [...binaryBody] : body);
            if (body === "last") resolve(bodies);
          });
          stomp.publish({ destination: "/queue/orders", body: "from the page" });
          const destination = "/topic/news";
          stomp.publish({ destination, body: text });
          stomp.publish({ destination, binaryBody: new Uint8Array(bytes), headers: { kind: "bytes" } });
          stomp.publish({ destination, body: "last" });
        };
        stomp.activate();
      }),
    { brokerURL: cluster.nodes[0].webStomp, host: vhost, text: LONG_TEXT, bytes: NOT_UTF_8 },
  );
  expect(received).toEqual([LONG_TEXT, NOT_UTF_8, "last"]);
  const order = new Promise((resolve) => void client.channel.consume("orders", (got) => resolve(String(got?.content))));
  expect(await order).toBe("from the page");

  await ui.page.bringToFront();
  await ui.signIn(`connections?vhost=${vhost}`);
  await expect(ui.row("Web STOMP 1.2")).toContainText("guest");
});
