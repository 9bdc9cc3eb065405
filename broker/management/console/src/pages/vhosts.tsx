import type { VNode } from "preact";
import { type Answer, create, read, replace } from "../api/client";
import { path, withQuery } from "../api/paths";
import type { Overview, Vhost } from "../api/types";
import { plural } from "../format";
import { go, href } from "../state/location";
import { useReading } from "../state/reading";
import { hasRole } from "../state/session";
import type { Prospect } from "../ui/agreement";
import { FormDialog, openDialog, prepareDialog } from "../ui/dialogs";
import { HISTORY_QUERY, HistoryCharts } from "../ui/FlowCharts";
import { type Entries, SelectField, TextField } from "../ui/forms";
import { AddButton, Badges, Heading, Loaded, Notice, Unavailable } from "../ui/layout";
import { PagedList } from "../ui/PagedList";
import { confirmRemoval } from "../ui/removal";
import { actionsColumn, type Column, numberColumn, RATE_COLUMNS } from "../ui/Table";
import { GrantButton, PermissionList } from "./permissions";

function VhostForm({ edited }: { edited?: Answer<Vhost> }): VNode {
  const old = edited?.data;
  const save = async (entries: Entries): Promise<string> => {
    const name = old?.name ?? entries.text("name");
    const target = path`vhosts/${name}`;
    const body = {
      description: entries.text("description"),
      tags: entries.text("tags"),
      default_queue_type: entries.text("type"),
    };
    await (edited ? replace(target, body, edited) : create(target, body));
    if (!old) go(target);
    return `${old ? "Saved" : "Added"} virtual host ${name}.`;
  };
  const title = old ? `Edit virtual host ${old.name}` : "Add a virtual host";
  return (
    <FormDialog title={title} action={old ? "Save" : "Add virtual host"} onSubmit={save}>
      {!old && <TextField label="Name" name="name" hint="You get every permission in it." required />}
      <TextField label="Description" name="description" initial={old?.description} />
      <TextField label="Tags" name="tags" initial={old?.tags.join(", ")} hint="Separated by commas" />
      <SelectField
        label="Default queue type"
        name="type"
        options={["classic", "quorum"]}
        initial={old?.default_queue_type}
        hint="It only changes some defaults: durable queues of both types are replicated."
      />
    </FormDialog>
  );
}

function edit({ name }: Vhost): void {
  prepareDialog(async () => <VhostForm edited={await read(path`vhosts/${name}`)} />);
}

function confirmDeletion({ name }: Vhost): void {
  const target = path`vhosts/${name}`;
  const look = async (): Promise<Prospect> => {
    const { data, revision, missingNodes } = await read<Vhost>(target);
    if (data.protected_from_deletion) throw new Error("It is protected from deletion.");
    const messages = (data.messages ?? 0) + (data.messages_delayed ?? 0);
    const uncounted = missingNodes.length > 0 ? ` and any that are only on ${missingNodes.join(", ")}` : "";
    return {
      consequence: `Its queues with their ${plural(messages, "message")}${uncounted}, its exchanges, policies and permissions all go, and its connections are closed. This cannot be undone.`,
      messages,
      revision,
    };
  };
  confirmRemoval({
    what: `virtual host ${name}`,
    look,
    target,
    typeToConfirm: name,
    // Lists must not stay limited to it.
    onDone: () => go("vhosts", { vhost: undefined }),
  });
}

const COLUMNS: Column<Vhost>[] = [
  {
    title: "Name",
    sort: "name",
    kind: "name",
    cell: ({ name }) => (
      <a href={hasRole("administrator") ? href(path`vhosts/${name}`) : href("", { vhost: name })}>{name}</a>
    ),
  },
  {
    title: "Description",
    minor: true,
    cell: ({ description, tags, protected_from_deletion: isProtected }) => (
      <>
        {description} <Badges labels={[...tags, isProtected && "protected from deletion"]} />
      </>
    ),
  },
  numberColumn("Ready", "messages_ready", (vhost) => vhost.messages_ready),
  numberColumn("Unacked", "messages_unacknowledged", (vhost) => vhost.messages_unacknowledged),
  ...RATE_COLUMNS,
  actionsColumn((vhost) => ({
    Edit: hasRole("administrator") && (() => edit(vhost)),
    Delete: hasRole("administrator") && !vhost.protected_from_deletion && (() => confirmDeletion(vhost)),
  })),
];

export function VhostsPage(): VNode {
  return (
    <>
      <Heading title="Virtual hosts" about="Separate sets of queues, exchanges and permissions">
        {hasRole("administrator") && <AddButton onClick={() => openDialog(<VhostForm />)}>Add virtual host</AddButton>}
      </Heading>
      <PagedList
        noun="virtual hosts"
        icon="vhost"
        target="vhosts"
        columns={COLUMNS}
        identify={({ name }) => name}
        advice="An administrator can add one, and grant you permissions in it."
      />
    </>
  );
}

export function VhostPage({ name }: { name: string }): VNode {
  const reading = useReading<Vhost>(path`vhosts/${name}`);
  const overview = useReading<Overview>(withQuery(path`overview/${name}`, HISTORY_QUERY));
  const vhost = reading.data;
  return (
    <>
      <Heading title={name} within={{ title: "Virtual hosts", path: "vhosts" }} about={vhost?.description}>
        {vhost && (
          <>
            <GrantButton vhost={name} />
            <a class="button" href={href("queues", { vhost: name })}>
              Queues
            </a>
            {!vhost.protected_from_deletion && (
              <button class="dangerous" onClick={() => confirmDeletion(vhost)}>
                Delete
              </button>
            )}
          </>
        )}
      </Heading>
      <Loaded reading={reading}>
        {({ protected_from_deletion: isProtected }) => (
          <>
            {isProtected && <Notice tone="neutral">It is protected from deletion. The HTTP API can lift that.</Notice>}
            <Unavailable what="its history" reading={overview} />
            {overview.data && (
              <HistoryCharts depths={overview.data.queue_totals} traffic={overview.data.message_stats} />
            )}
            <h2>Permissions</h2>
            <PermissionList
              target={path`vhosts/${name}/permissions`}
              advice="Nobody can connect to it. Choose “Grant permission” to let a user in."
            />
          </>
        )}
      </Loaded>
    </>
  );
}
