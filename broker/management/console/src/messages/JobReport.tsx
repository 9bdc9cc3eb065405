import type { VNode } from "preact";
import { queuePath, withQuery } from "../api/paths";
import type { Outcome, Queue, Resource } from "../api/types";
import { count, plural } from "../format";
import { useReading } from "../state/reading";
import { Notice, Unavailable } from "../ui/layout";
import { QueueLink } from "../ui/links";
import type { Progress } from "./jobs";

interface ReportProps {
  vhost: string;
  outcome: Outcome;
  total: number;
  progress: Progress;
}

export function JobReport({ vhost, outcome, total, progress }: ReportProps): VNode {
  const { done, skipped, remaining, next, targets, problems } = progress;
  const finished = next === null;
  const gone = total - done - skipped - remaining;
  const verb = outcome.replace(/^./, (first) => first.toUpperCase());
  return (
    <>
      <progress aria-label="Progress" value={finished ? 1 : 1 - remaining / total} />
      <Notice tone={finished && done === total ? "good" : "neutral"}>
        <strong>
          {finished ? `${verb} ${plural(done, "message")}.` : `${count(done)} ${outcome}, ${count(remaining)} to go.`}
        </strong>
        <ul>
          {[...targets].map(([name, amount]) => (
            <li key={name}>
              {count(amount)} to <QueueLink vhost={vhost} name={name} />
            </li>
          ))}
        </ul>
      </Notice>
      {gone > 0 && (
        <Notice tone="warning">
          <strong>{plural(gone, "message")} had left this queue already.</strong> A consumer took them, or an attempt
          whose answer was lost {outcome} them. None was {outcome} twice.
        </Notice>
      )}
      {skipped > 0 && (
        <Notice tone="warning">
          <strong>Left {plural(skipped, "message")} in this queue.</strong>
          <ul>
            {[...problems].map(([reason, amount]) => (
              <li key={reason}>
                {count(amount)}: {reason}
              </li>
            ))}
          </ul>
        </Notice>
      )}
    </>
  );
}

/** What has become of messages that were sent on. `arrivals` is how many the queue had been given before. */
export function Aftermath({ queue, arrivals }: { queue: Resource; arrivals: number | undefined }): VNode {
  const reading = useReading<Queue>(withQuery(queuePath(queue), { columns: "messages_dlx,message_stats" }), {
    intervalMs: 1000,
  });
  const waiting = reading.data?.messages_dlx ?? 0;
  const since = (reading.data?.message_stats?.publish ?? 0) - (arrivals ?? Infinity);
  return (
    <>
      <Unavailable what="whether they have arrived" reading={reading} />
      {waiting > 0 && (
        <Notice tone="warning">
          <strong>{count(waiting)} not yet confirmed by their queue.</strong> If it is full, they wait safely until it
          has room.
        </Notice>
      )}
      {since > 0 && (
        <Notice tone="warning">
          <strong>{plural(since, "message")} came into this queue meanwhile.</strong> They may be the same ones, if
          those have died again.
        </Notice>
      )}
    </>
  );
}
