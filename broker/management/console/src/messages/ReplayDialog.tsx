import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { reasonOf, reloadAll } from "../api/client";
import { queuePath, withQuery } from "../api/paths";
import type { Queue, ReplayPlan, Resource } from "../api/types";
import { count, plural } from "../format";
import { useReading } from "../state/reading";
import { closeDialog, Dialog, prepareDialog } from "../ui/dialogs";
import { Notice, Unavailable } from "../ui/layout";
import { QueueLink } from "../ui/links";
import { noProgress, planReplay, type Progress, replay } from "./replay";

function Report({ vhost, total, progress }: { vhost: string; total: number; progress: Progress }): VNode {
  const { replayed, skipped, remaining, cursor, targets, problems } = progress;
  const finished = cursor === null;
  const gone = total - replayed - skipped - remaining;
  return (
    <>
      <progress aria-label="Replay" value={finished ? 1 : 1 - remaining / total} />
      <Notice tone={finished && replayed > 0 ? "good" : "neutral"}>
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
      {gone > 0 && (
        <Notice tone="warning">
          <strong>{plural(gone, "message")} had left this queue already.</strong> A consumer took them, or an attempt
          whose answer was lost replayed them. None was replayed twice.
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

function StillOnTheirWay({ queue }: { queue: Resource }): VNode | null {
  const target = withQuery(queuePath(queue), { columns: "messages_dlx" });
  const reading = useReading<Queue>(target, { intervalMs: 1000 });
  if (reading.error) return <Unavailable what="whether they have arrived" reading={reading} />;
  const waiting = reading.data?.messages_dlx;
  if (!waiting) return null;
  return (
    <Notice tone="warning">
      <strong>{count(waiting)} not yet confirmed by their queue.</strong> If it is full, they wait safely until it has
      room.
    </Notice>
  );
}

function ReplayDialog({ queue, plan }: { queue: Resource; plan: ReplayPlan }): VNode {
  const total = plan.remaining;
  const [progress, setProgress] = useState<Progress>();
  const [running, setRunning] = useState<AbortController>();
  const [failure, setFailure] = useState("");
  useEffect(() => () => running?.abort(), [running]);

  const run = async (): Promise<void> => {
    const controller = new AbortController();
    const start = progress ?? noProgress(plan);
    setRunning(controller);
    setProgress(start);
    setFailure("");
    try {
      for await (const step of replay(queue, start, controller.signal)) setProgress(step);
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
          Consumers will process them again, which cannot be undone. Messages that arrive from now on stay here.
        </p>
        {progress && <Report vhost={queue.vhost} total={total} progress={progress} />}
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

/** Without a `selection`, it is about all that are ready now. */
export function confirmReplay(queue: Resource, selection?: { queueId: string; ids: string[] }): void {
  prepareDialog(async () => {
    const plan = await planReplay(queue, selection?.ids);
    if (plan.remaining === 0 || (selection && selection.queueId !== plan.queue_id)) {
      throw new Error("Those messages are no longer ready in this queue.");
    }
    return <ReplayDialog queue={queue} plan={plan} />;
  });
}
