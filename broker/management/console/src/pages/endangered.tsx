import type { VNode } from "preact";
import type { EndangeredQueue } from "../api/types";
import { count, fieldText, plural } from "../format";
import type { Prospect } from "../ui/agreement";
import { Notice } from "../ui/layout";

const SHOWN = 20;
// The broker lists no more.
const MOST_LISTED = 1000;

function describe({ limits, messages, dropped }: EndangeredQueue): string {
  const settings = Object.entries(limits).map(([key, value]) => `${key} ${fieldText(value)}`);
  const holds = messages === null ? "cannot be counted now" : `holds ${plural(messages, "message")}`;
  return `${holds}, gets ${settings.join(", ")}${dropped ? `, and loses ${count(dropped)} at once` : ""}`;
}

function Endangered({ queues, dropped }: { queues: EndangeredQueue[]; dropped: number }): VNode {
  const atLeast = queues.length >= MOST_LISTED ? "at least " : "";
  return (
    <Notice tone="warning">
      <strong>
        This tightens the limits of {atLeast + plural(queues.length, "queue")}
        {dropped > 0 && `, and drops ${atLeast}${plural(dropped, "message")} at once`}.
      </strong>{" "}
      What is over a limit is dead-lettered or lost.
      <ul>
        {queues.slice(0, SHOWN).map((queue) => (
          <li key={`${queue.vhost}\n${queue.name}`}>
            <strong>{queue.name}</strong> in {queue.vhost} {describe(queue)}
          </li>
        ))}
        {queues.length > SHOWN && <li>and {count(queues.length - SHOWN)} more</li>}
      </ul>
    </Notice>
  );
}

/** What tighter limits would do to these queues, of which the worst hit come first. */
export function prospectOf(queues: EndangeredQueue[]): Prospect {
  if (queues.length === 0) return { consequence: null, terms: "" };
  const dropped = queues.reduce((sum, queue) => sum + (queue.dropped ?? 0), 0);
  // Not their names, since short-lived queues may come and go faster than anyone can confirm.
  const limits = new Set(queues.map((queue) => JSON.stringify(queue.limits)));
  return {
    consequence: <Endangered queues={queues} dropped={dropped} />,
    messages: dropped,
    terms: [...limits].sort().join(),
  };
}
