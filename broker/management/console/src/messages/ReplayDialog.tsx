import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { reasonOf, reloadAll } from "../api/client";
import type { Resource } from "../api/types";
import { count, plural } from "../format";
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
        {failure && <Notice tone="bad">{failure} No message is lost: the rest are still in this queue.</Notice>}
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
