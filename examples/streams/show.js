// Prints a stream from its start, each message as a line of JSON: show.js STREAM

import process from "node:process";

import { connect, Offset } from "./common.js";

const [stream] = process.argv.slice(2);
if (!stream) {
  console.error("usage: show.js STREAM");
  process.exit(2);
}
const client = await connect();
await client.declareConsumer({ stream, offset: Offset.first() }, (message) => {
  const plain = (_, value) => (typeof value === "bigint" ? Number(value) : value);
  console.log(JSON.stringify({ ...message, content: message.content.toString() }, plain));
});
