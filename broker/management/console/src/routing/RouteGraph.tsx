import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { ExplainedBinding, Explanation } from "../api/types";
import { count, fieldText } from "../format";
import { Icon } from "../ui/Icon";
import { ExchangeLink, QueueLink } from "../ui/links";
import { type Box, type Cell, layOut, type Line } from "./layout";

const BINDINGS_AT_FIRST = 12;
const BINDINGS_PER_CLICK = 100;
const NODE_WIDTH = 184;
const BINDING_WIDTH = 150;
const GAP = 44;
const ROW_HEIGHT = 58;

function leftOf(column: number): number {
  return Math.ceil(column / 2) * NODE_WIDTH + Math.floor(column / 2) * BINDING_WIDTH + column * GAP;
}

function widthOf(column: number): number {
  return column % 2 === 0 ? NODE_WIDTH : BINDING_WIDTH;
}

function middleOf({ row }: Cell): number {
  return (row + 0.5) * ROW_HEIGHT;
}

/** Runs along its own row, where nothing is in the way, and bends in the last gap. */
function strokeOf({ from, to }: Line): string {
  const [start, end] = [middleOf(from), middleOf(to)];
  const arrival = leftOf(to.column);
  const bend = arrival - GAP / 2;
  return `M${leftOf(from.column) + widthOf(from.column)} ${start}H${arrival - GAP}C${bend} ${start} ${bend} ${end} ${arrival} ${end}`;
}

function conditionOf({ kind, routing_key: key, arguments: fields }: ExplainedBinding): string {
  if (kind === "alternate") return "alternate exchange";
  const headers = Object.entries(fields).map(([name, value]) => `${name}=${fieldText(value)}`);
  return [key, ...headers].filter(Boolean).join(" ") || "(no key)";
}

function Content({ vhost, box, onMore }: { vhost: string; box: Box; onMore: () => void }): VNode {
  switch (box.kind) {
    case "exchange": {
      const { name, type, missing } = box.exchange;
      return (
        <>
          <Icon name="exchange" />
          <div title={name}>
            <ExchangeLink vhost={vhost} name={name} />
            <small>{missing ? "does not exist" : box.repeated ? "reached already" : type}</small>
          </div>
        </>
      );
    }
    case "queue":
      return (
        <>
          <Icon name="queue" />
          <div title={box.name}>
            <QueueLink vhost={vhost} name={box.name} />
            <small>{box.taken ? "gets the message" : "not reached"}</small>
          </div>
        </>
      );
    case "binding":
      return (
        <div title={conditionOf(box.binding)}>
          {conditionOf(box.binding)}
          <span class="unseen">{box.taken ? " matches" : " does not match"}</span>
        </div>
      );
    case "more":
      return (
        <button class="link" onClick={onMore}>
          {count(box.count)} more
        </button>
      );
  }
}

export function RouteGraph({ vhost, explanation }: { vhost: string; explanation: Explanation }): VNode {
  const [limit, setLimit] = useState(BINDINGS_AT_FIRST);
  const { boxes, lines, columns, rows } = layOut(explanation, limit);
  const size = { width: leftOf(columns) - GAP, height: rows * ROW_HEIGHT };
  // The path that is taken is painted last, over the others.
  lines.sort((a, b) => Number(a.taken) - Number(b.taken));
  return (
    <div class="scroller graph-frame">
      <div class="graph" style={size}>
        <svg {...size} aria-hidden="true">
          {lines.map((line, position) => (
            <path key={position} class={line.taken ? "taken" : ""} d={strokeOf(line)} />
          ))}
        </svg>
        <ul aria-label="Route">
          {boxes.map((box, position) => (
            <li
              key={position}
              class={`graph-${box.kind} ${box.taken ? "taken" : ""}`}
              style={{ left: leftOf(box.column), top: middleOf(box), width: widthOf(box.column) }}
            >
              <Content vhost={vhost} box={box} onMore={() => setLimit(limit + BINDINGS_PER_CLICK)} />
            </li>
          ))}
        </ul>
      </div>
    </div>
  );
}
