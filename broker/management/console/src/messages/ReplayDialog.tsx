import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { reasonOf, reloadAll } from "../api/client";
import { queuePath, withQuery } from "../api/paths";
import type { Queue, Resource } from "../api/types";
import { count, plural } from "../format";
import { useReading } from "../state/reading";
import { closeDialog, Dialog } from "../ui/dialogs";
import { Notice } from "../ui/layout";
import { QueueLink } from "../ui/links";
import { noProgress, type Progress, replay } from "./replay";

function Report({ vhost, progress }: { vhost: string; progress: Progress }): VNode {
  const { replayed, skipped, remaining, cursor, targets, problems } = progress;
  const finished = cursor === null;
  const done = replayed + skipped;
  return (
    <>
      <progress aria-label="Replay" value={finished ? 1 : done / Math.max(1, done + remaining)} />
      <Notice tone={finished ? "good" : "neutral"}>
        <strong>
          {finished
            ? `Replayed ${plural(replayed, "message")}.`
            : `${count(replayed)} replayed, ${count(remaining)} to go.`}
        </strong>
        <ul>
          {[...targets].map(([name, amount]) => (
            <li key={name}>
              {count(amount)} to <QueueLink vhost={vhost} name={name} />
            </li>
          ))}
        </ul>
      </Notice>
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

function StillOnTheirWay({ queue }: { queue: Resource }): VNode | null {
  const target = withQuery(queuePath(queue), { columns: "messages_dlx" });
  const waiting = useReading<Queue>(target, { intervalMs: 1000 }).data?.messages_dlx;
  if (!waiting) return null;
  return (
    <Notice tone="warning">
      <strong>{count(waiting)} not yet confirmed by their queue.</strong> If it is full, they wait safely until it has
      room.
    </Notice>
  );
}

export function ReplayDialog({ queue, ids, total }: { queue: Resource; ids?: string[]; total: number }): VNode {
  const [progress, setProgress] = useState<Progress>();
  const [running, setRunning] = useState<AbortController>();
  const [failure, setFailure] = useState("");
  useEffect(() => () => running?.abort(), [running]);

  const run = async (): Promise<void> => {
    const controller = new AbortController();
    const start = progress ?? noProgress(total);
    setRunning(controller);
    setProgress(start);
    setFailure("");
    try {
      for await (const step of replay(queue, ids, start, controller.signal)) setProgress(step);
    } catch (error) {
      setFailure(reasonOf(error));
    }
    setRunning(undefined);
    reloadAll();
  };

  return (
    <Dialog title={`Replay ${plural(total, "message")} from ${queue.name}`}>
      <div class="form">
        <p>
          Each goes back to the queue that it died in, and leaves this one only when that queue has confirmed it.
          Consumers will process them again, which cannot be undone.
        </p>
        {progress && <Report vhost={queue.vhost} progress={progress} />}
        {progress && !running && <StillOnTheirWay queue={queue} />}
        {failure && (
          <Notice tone="bad">
            <strong>Stopped, with no message lost.</strong> {failure}
          </Notice>
        )}
        <footer class="actions">
          <button onClick={running ? () => running.abort() : closeDialog}>
            {running ? "Stop" : progress ? "Close" : "Cancel"}
          </button>
          {progress?.cursor !== null && (
            <button class="primary" disabled={running !== undefined} onClick={() => void run()}>
              {progress ? "Continue" : "Replay"}
            </button>
          )}
        </footer>
      </div>
    </Dialog>
  );
}
