import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { read, reasonOf, reloadAll, saveAs } from "../api/client";
import { listPath, queuePath, withQuery } from "../api/paths";
import type { Outcome, Queue, Resource } from "../api/types";
import { nameText, plural } from "../format";
import { closeDialog, Dialog, prepareDialog } from "../ui/dialogs";
import { Notice } from "../ui/layout";
import { NameField } from "../ui/pickers";
import { Aftermath, JobReport } from "./JobReport";
import { noProgress, planJob, type Progress, runJob } from "./jobs";

const LATER_ONES = "Messages that arrive from now on stay here.";
const WORDING: Record<Outcome, { verb: string; about: string }> = {
  replayed: {
    verb: "Replay",
    about: `Each goes back to the queue that it died in, and leaves this one only when that queue has confirmed it. Consumers will process them again, which cannot be undone. ${LATER_ONES}`,
  },
  moved: { verb: "Move", about: `Each leaves this queue only when the other has confirmed it. ${LATER_ONES}` },
  copied: { verb: "Copy", about: "The other queue gets a copy of each, and this one stays as it is." },
  deleted: { verb: "Delete", about: "They are discarded, without dead-lettering. It cannot be undone." },
  saved: { verb: "Save", about: "They are saved as a file that Load takes, and stay in the queue." },
};

interface JobDialogProps {
  queue: Resource;
  outcome: Outcome;
  start: Progress;
  arrivals: number | undefined;
  onBegun: () => void;
}

function JobDialog({ queue, outcome, start, arrivals, onBegun }: JobDialogProps): VNode {
  const { verb, about } = WORDING[outcome];
  const [to, setTo] = useState("");
  const [trusts, setTrusts] = useState(false);
  const [progress, setProgress] = useState<Progress>();
  const [running, setRunning] = useState<AbortController>();
  const [failure, setFailure] = useState("");
  const lines = useRef<string[]>([]);
  useEffect(() => () => running?.abort(), [running]);
  const needsQueue = outcome === "moved" || outcome === "copied";

  const run = async (): Promise<void> => {
    const controller = new AbortController();
    const terms = { to: needsQueue ? to : undefined, trust_headers: trusts || undefined };
    setRunning(controller);
    setFailure("");
    try {
      for await (const step of runJob({ queue, outcome, terms }, progress ?? start, controller.signal)) {
        setProgress(step);
        onBegun();
        lines.current.push(...step.lines);
        if (outcome === "saved" && step.next === null) saveAs(`${queue.name}.jsonl`, lines.current);
      }
    } catch (error) {
      setFailure(reasonOf(error));
    }
    setRunning(undefined);
    reloadAll();
  };

  const begun = progress !== undefined || running !== undefined;
  return (
    <Dialog title={`${verb} ${plural(start.remaining, "message")} from ${nameText(queue.name)}`}>
      <div class="form">
        <p>{about}</p>
        {needsQueue && (
          <NameField
            label="To queue"
            name="to"
            list={listPath("queues", queue.vhost)}
            readOnly={begun}
            onChange={setTo}
          />
        )}
        {outcome === "replayed" && (
          <label class="check">
            <input type="checkbox" disabled={begun} onChange={(event) => setTrusts(event.currentTarget.checked)} />
            Trust x-death headers <small>For RabbitMQ’s dead letters. Any publisher can write one.</small>
          </label>
        )}
        {begun && (
          <JobReport vhost={queue.vhost} outcome={outcome} total={start.remaining} progress={progress ?? start} />
        )}
        {progress && !running && (outcome === "replayed" || outcome === "moved") && (
          <Aftermath queue={queue} arrivals={arrivals} />
        )}
        {failure && (
          <Notice tone="bad">
            <strong>Stopped, with no message lost.</strong> {failure}{" "}
            {outcome === "copied" && "Going on may copy the last step’s messages twice."}
          </Notice>
        )}
        <footer class="actions">
          <button onClick={running ? () => running.abort() : closeDialog}>
            {running ? "Stop" : progress ? "Close" : "Cancel"}
          </button>
          {progress?.next !== null && (
            <button
              class={outcome === "deleted" ? "destructive" : "primary"}
              disabled={running !== undefined || (needsQueue && to === "")}
              onClick={() => void run()}
            >
              {progress ? "Continue" : verb}
            </button>
          )}
        </footer>
      </div>
    </Dialog>
  );
}

export interface Selection {
  queueId: string;
  /** Empty for all that are ready now. */
  ids: string[];
  clear: () => void;
}

export function confirmJob(queue: Resource, outcome: Outcome, { queueId, ids, clear }: Selection): void {
  prepareDialog(async () => {
    const { data } = await read<Queue>(withQuery(queuePath(queue), { columns: "messages_ready,message_stats" }));
    const chosen = ids.length > 0 ? ids : undefined;
    // These two need only the right to read, and a plan needs more.
    let start = noProgress(chosen?.length ?? data.messages_ready ?? 0, { queue_id: queueId, ids: chosen });
    if (outcome !== "deleted" && outcome !== "saved") {
      const { remaining, cursor, queue_id: current } = await planJob(queue, chosen);
      start = noProgress(chosen && current !== queueId ? 0 : remaining, { cursor });
    }
    if (start.remaining === 0) throw new Error("Those messages are no longer ready in this queue.");
    return (
      <JobDialog queue={queue} outcome={outcome} start={start} arrivals={data.message_stats?.publish} onBegun={clear} />
    );
  });
}
