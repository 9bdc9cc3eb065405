// Lays an explanation out as a tree that grows to the right, one binding to a row, with the queues in the last column.

import type { ExplainedBinding, ExplainedExchange, Explanation } from "../api/types";

export interface Cell {
  column: number;
  row: number;
  /** The message passes through it. */
  taken: boolean;
}

export type Box = Cell &
  (
    | { kind: "exchange"; exchange: ExplainedExchange; repeated: boolean }
    | { kind: "binding"; binding: ExplainedBinding }
    | { kind: "queue"; name: string }
    | { kind: "more"; count: number }
  );

export interface Line {
  from: Cell;
  to: Cell;
  taken: boolean;
}

export interface Graph {
  boxes: Box[];
  lines: Line[];
  columns: number;
  rows: number;
}

/** Draws at most `limit` bindings of each exchange, those that match first. */
export function layOut({ exchanges, bindings }: Explanation, limit: number): Graph {
  const boxes: Box[] = [];
  const lines: Line[] = [];
  const known = new Map(exchanges.map((exchange) => [exchange.name, exchange]));
  const queues = new Map<string, Box>();
  const expanded = new Set<string>();
  const outgoing = new Map<string, ExplainedBinding[]>();
  for (const binding of bindings) {
    const list = outgoing.get(binding.source) ?? [];
    outgoing.set(binding.source, list);
    list.push(binding);
  }
  let row = 0;

  const add = (box: Box): Box => {
    boxes.push(box);
    return box;
  };

  const placeQueue = (name: string, taken: boolean): Box => {
    const box = queues.get(name) ?? add({ kind: "queue", name, column: 0, row, taken });
    queues.set(name, box);
    box.taken ||= taken;
    row++;
    return box;
  };

  // An exchange is expanded where the message first reaches it, which also ends cycles.
  const placeExchange = (name: string, column: number, taken: boolean): Box => {
    const exchange = known.get(name) ?? { name, reached: false };
    const box = add({ kind: "exchange", exchange, repeated: taken && expanded.has(name), column, row, taken });
    const edges = taken && !expanded.has(name) ? (outgoing.get(name) ?? []) : [];
    if (taken) expanded.add(name);
    if (edges.length === 0) row++;

    edges.sort((a, b) => Number(b.matched) - Number(a.matched));
    const drawn = edges.slice(0, limit).sort((a, b) => a.destination.localeCompare(b.destination));
    for (const binding of drawn) {
      const { matched, destination, destination_type: type } = binding;
      const label = add({ kind: "binding", binding, column: column + 1, row, taken: matched });
      const end = type === "queue" ? placeQueue(destination, matched) : placeExchange(destination, column + 2, matched);
      lines.push({ from: box, to: label, taken: matched }, { from: label, to: end, taken: matched });
    }
    const rest = edges.slice(limit);
    if (rest.length > 0) {
      const more = add({ kind: "more", count: rest.length, column: column + 1, row: row++, taken: !!rest[0]?.matched });
      lines.push({ from: box, to: more, taken: more.taken });
    }
    box.row = (box.row + row - 1) / 2;
    return box;
  };

  if (exchanges[0]) placeExchange(exchanges[0].name, 0, true);
  const deepest = boxes.reduce((most, box) => Math.max(most, box.column), 0);
  const last = deepest + (deepest % 2);
  for (const queue of queues.values()) queue.column = last;
  return { boxes, lines, columns: last + 1, rows: row };
}
