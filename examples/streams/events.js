// Appends lines to the stream "events", or reads on from where the last reader of the same name stopped.

import process from "node:process";
import { createInterface } from "node:readline";

import { confirming, connect, takingTurns } from "./common.js";

const stream = "events";

async function publish(client) {
  const publisher = await client.declarePublisher({ stream });
  const confirmed = confirming(publisher);
  for await (const line of createInterface({ input: process.stdin })) {
    await confirmed(() => publisher.send(Buffer.from(line)));
    console.log(line);
  }
  await client.close();
}

async function read(client, name) {
  const consumer = await client.declareConsumer(takingTurns(client, name, stream), async (message) => {
    console.log(message.content.toString());
    // Each stored offset is a replicated write, so a busy reader would store one in thousands.
    await consumer.storeOffset(message.offset);
  });
}

const [role, name] = process.argv.slice(2);
if (role !== "publish" && !(role === "read" && name)) {
  console.error("usage: events.js publish | read NAME");
  process.exit(2);
}
const client = await connect();
await client.createStream({ stream, arguments: { "max-age": "7D" } });
await (role === "publish" ? publish(client) : read(client, name));
