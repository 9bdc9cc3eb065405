// Publishes or consumes orders, and moves to the next node when one fails.

import { once } from "node:events";
import process from "node:process";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

import amqp from "amqplib";

function publisher() {
  const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  let unconfirmed;
  return async (channel) => {
    while ((unconfirmed ??= (await lines.next()).value) !== undefined) {
      channel.sendToQueue("orders", Buffer.from(unconfirmed), { persistent: true });
      await channel.waitForConfirms();
      console.log(unconfirmed);
      unconfirmed = undefined;
    }
  };
}

async function consume(channel) {
  await channel.prefetch(100);
  await channel.consume("orders", (message) => {
    if (message === null) return; // the queue was deleted
    console.log(message.content.toString());
    channel.ack(message);
  });
  await once(channel, "close");
  throw new Error("the channel closed");
}

async function workOn(url, work) {
  // By default amqplib waits for ever on a node that stays silent.
  const connection = await amqp.connect(url, { timeout: 5000 });
  // Unheard, these events would end the process. The work under way fails too.
  connection.on("error", () => {});
  try {
    const channel = await connection.createConfirmChannel();
    channel.on("error", () => {});
    await channel.assertQueue("orders", { durable: true });
    await work(channel);
  } finally {
    await connection.close().catch(() => {}); // it may have closed already
  }
}

const [role, ...urls] = process.argv.slice(2);
if (!["publish", "consume"].includes(role) || urls.length === 0) {
  console.error("usage: orders.js publish|consume URL...");
  process.exit(2);
}
const work = role === "publish" ? publisher() : consume;
for (let attempt = 0; ; attempt++) {
  try {
    await workOn(urls[attempt % urls.length], work);
    break;
  } catch (error) {
    console.error(`trying the next node after: ${error.message}`);
    await setTimeout(200);
  }
}
