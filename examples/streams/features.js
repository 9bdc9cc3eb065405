// Shows each feature of the client on a stream of its own, and checks the result: features.js [NAME...]

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import process from "node:process";
import { setTimeout } from "node:timers/promises";

import { CompressionType } from "rabbitmq-stream-js-client/dist/compression.js";

import { confirming, connect, Offset, storedOffset, takingTurns } from "./common.js";

const numbered = (count, prefix = "") => Array.from({ length: count }, (_, number) => `${prefix}${number}`);

async function until(condition) {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    assert(Date.now() < deadline, `gave up waiting for ${condition}`);
    await setTimeout(10);
  }
}

// Returns a function that publishes texts, each once the last is confirmed.
async function writer(client, options, filterValueOf) {
  const publisher = await client.declarePublisher(options, filterValueOf);
  const confirmed = confirming(publisher);
  return async (texts, properties) => {
    for (const text of texts) await confirmed(() => publisher.send(Buffer.from(text), properties));
  };
}

// Returns an array that grows as texts arrive.
async function reader(client, options) {
  const texts = [];
  await client.declareConsumer({ offset: Offset.first(), ...options }, ({ content }) => texts.push(`${content}`));
  return texts;
}

async function receives(texts, expected) {
  await until(() => texts.includes(expected.at(-1)));
  assert.deepEqual(texts, expected);
}

async function confirms(client, stream) {
  const publisher = await client.declarePublisher({ stream });
  const unconfirmed = new Set();
  publisher.on("publish_confirm", (code, ids) => {
    assert.equal(code, null);
    for (const id of ids) assert(unconfirmed.delete(id));
  });
  const texts = numbered(5000);
  for (const [index, text] of texts.entries()) {
    const publishingId = BigInt(index + 1);
    unconfirmed.add(publishingId);
    await publisher.basicSend(publishingId, Buffer.from(text));
  }
  await until(() => unconfirmed.size === 0);
  await receives(await reader(client, { stream }), texts);
}

async function deduplication(client, stream) {
  const write = await writer(client, { stream, publisherRef: "till" });
  await write(["one", "one again"], { publishingId: 1n });
  await write(["seven"], { publishingId: 7n });

  const successor = await connect();
  const publisher = await successor.declarePublisher({ stream, publisherRef: "till" });
  assert.equal(await publisher.getLastPublishingId(), 7n);
  const confirmed = confirming(publisher);
  await confirmed(() => publisher.basicSend(5n, Buffer.from("too late")));
  await confirmed(() => publisher.send(Buffer.from("eight")));
  await successor.close();
  await receives(await reader(client, { stream }), ["one", "seven", "eight"]);
}

async function batches(client, stream) {
  const publisher = await client.declarePublisher({ stream });
  const confirmed = confirming(publisher);
  const expected = [];
  for (const compression of [CompressionType.Gzip, CompressionType.None]) {
    const texts = numbered(100, `${CompressionType[compression]} `);
    const messages = texts.map((text) => ({ content: Buffer.from(text) }));
    await confirmed(() => publisher.sendSubEntries(messages, compression));
    await confirmed(() => publisher.send(Buffer.from(`after ${texts.at(-1)}`)));
    expected.push(...texts, `after ${texts.at(-1)}`);
  }
  await receives(await reader(client, { stream }), expected);
}

async function filters(client, stream) {
  const regionOf = (message) => message.applicationProperties?.region;
  const write = await writer(client, { stream }, regionOf);
  await write(["Lima"], { applicationProperties: { region: "america" } });
  await write(["Oslo"], { applicationProperties: { region: "europe" } });
  await write(["Atlantis"]);
  await write(["Rome"], { applicationProperties: { region: "europe" } });
  // The broker skips whole chunks, so an application's postFilterFunc must drop the other messages of a mixed one.
  const europe = (matchUnfiltered) => ({ values: ["europe"], matchUnfiltered, postFilterFunc: () => true });
  await receives(await reader(client, { stream, filter: europe(false) }), ["Oslo", "Rome"]);
  await receives(await reader(client, { stream, filter: europe(true) }), ["Oslo", "Atlantis", "Rome"]);
}

async function offsets(client, stream) {
  const write = await writer(client, { stream });
  await write(numbered(5));
  assert.equal(await storedOffset(client, "audit", stream), undefined);
  const consumer = await client.declareConsumer({ stream, consumerRef: "audit", offset: Offset.next() }, () => {});
  // Storing has no answer.
  await consumer.storeOffset(2n);
  await until(async () => (await storedOffset(client, "audit", stream)) === 2n);
  await receives(await reader(client, { stream, offset: Offset.offset(3n) }), ["3", "4"]);
  await receives(await reader(client, { stream, offset: Offset.last() }), ["4"]);
}

async function singleActiveConsumer(client, stream) {
  const write = await writer(client, { stream });
  let handled;
  const active = await client.declareConsumer(takingTurns(client, "billing", stream), (message) => (handled = message));
  const other = await connect();
  const standby = await reader(other, takingTurns(other, "billing", stream));
  await write(["one", "two"]);
  await until(() => `${handled?.content}` === "two");
  await active.storeOffset(handled.offset);
  await until(async () => (await storedOffset(other, "billing", stream)) === handled.offset);
  await client.closeConsumer(active.extendedId);
  await write(["three"]);
  await receives(standby, ["three"]);
  await other.close();
}

async function superStreams(client, name) {
  const regions = ["africa", "asia", "europe"];
  for (const routingStrategy of ["hash", "key"]) {
    const superStream = `${name}-${routingStrategy}`;
    await client.createSuperStream({ streamName: superStream }, regions);
    const partitions = regions.map((region) => `${superStream}-${region}`);
    assert.deepEqual(await client.queryPartitions({ superStream }), partitions);

    const user = await connect();
    const regionOf = (text) => text.split(" ")[0];
    const publisher = await user.declareSuperStreamPublisher({ superStream, routingStrategy }, regionOf);
    const sent = regions.map((region) => numbered(20, `${region} `));
    for (const text of sent.flat()) await publisher.send(Buffer.from(text), {});
    const received = [];
    await user.declareSuperStreamConsumer({ superStream }, ({ content }, { streamName }) => {
      received.push({ text: `${content}`, streamName });
    });
    await until(() => received.length >= sent.flat().length);
    for (const [index, region] of regions.entries()) {
      const own = received.filter(({ text }) => regionOf(text) === region);
      const partition = routingStrategy === "key" ? partitions[index] : own[0].streamName;
      assert.deepEqual(own, sent[index].map((text) => ({ text, streamName: partition })));
    }
    await user.close();
    await client.deleteSuperStream({ streamName: superStream });
  }
}

const features = { confirms, deduplication, batches, filters, offsets, singleActiveConsumer, superStreams };
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(features);
if (!names.every((name) => Object.hasOwn(features, name))) {
  console.error(`usage: features.js [${Object.keys(features).join("|")}]...`);
  process.exit(2);
}
const owner = await connect();
for (const name of names) {
  const stream = `${name}-${randomUUID()}`;
  await owner.createStream({ stream });
  const client = await connect();
  await features[name](client, stream);
  await client.close();
  await owner.deleteStream({ stream });
  console.log(name);
}
await owner.close();
