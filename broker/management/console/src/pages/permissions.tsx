import type { VNode } from "preact";
import { type Answer, create, read, replace } from "../api/client";
import { exchangeSegment, listPath, path } from "../api/paths";
import type { Permission } from "../api/types";
import { exchangeLabel } from "../format";
import { href, useScope } from "../state/location";
import { FormDialog, openDialog, prepareDialog } from "../ui/dialogs";
import { type Entries, TextField } from "../ui/forms";
import { AddButton, Heading, Tabs } from "../ui/layout";
import { PagedList } from "../ui/PagedList";
import { NameField, useVhostChoice } from "../ui/pickers";
import { confirmRemoval } from "../ui/removal";
import { actionsColumn, type Column, VHOST_COLUMN } from "../ui/Table";

interface GrantProps {
  topic?: boolean;
  user?: string;
  vhost?: string;
  /** The permission to change. */
  edited?: Answer<Permission>;
}

function listOf(topic: boolean | undefined): string {
  return topic ? "topic-permissions" : "permissions";
}

function permissionPath({ user, vhost, exchange }: Permission): string {
  const topic = exchange !== undefined;
  return path`${listOf(topic)}/${vhost}/${user}` + (topic ? path`/${exchangeSegment(exchange)}` : "");
}

function GrantForm({ topic, edited, ...known }: GrantProps): VNode {
  const old = edited?.data;
  const { vhost, field } = useVhostChoice(old?.vhost ?? known.vhost);
  const save = async (entries: Entries): Promise<string> => {
    const user = old?.user ?? entries.text("user");
    const target = path`${listOf(topic)}/${vhost}/${user}`;
    const first = topic
      ? { exchange: old?.exchange ?? entries.text("exchange") }
      : { configure: entries.text("configure") };
    const body = { ...first, write: entries.text("write"), read: entries.text("read") };
    await (edited ? replace(target, body, edited) : create(target, body));
    return `Saved the permission of ${user} in ${vhost}.`;
  };
  const title = old ? `Edit the permission of ${old.user} in ${vhost}` : `Grant a ${topic ? "topic " : ""}permission`;
  const pattern = (label: string, name: "configure" | "write" | "read", hint: string): VNode => (
    <TextField label={label} name={name} hint={hint} initial={old?.[name] ?? ".*"} />
  );
  return (
    <FormDialog title={title} action={old ? "Save" : "Grant"} onSubmit={save}>
      {!old && (
        <div class="side-by-side">
          <NameField label="User" name="user" list="users" initial={known.user} required />
          {field}
        </div>
      )}
      {topic && !old && <NameField label="Exchange" name="exchange" list={listPath("exchanges", vhost)} required />}
      <p class="muted">
        Each is a regular expression for {topic ? "routing keys" : "names"}: <code>.*</code> allows all, and{" "}
        <code>^$</code> none.
      </p>
      {!topic && pattern("Configure", "configure", "Declare and delete queues and exchanges")}
      {pattern("Write", "write", topic ? "Publish" : "Publish to exchanges, and bind queues")}
      {pattern("Read", "read", topic ? "Bind" : "Consume, browse and purge queues, and bind to exchanges")}
    </FormDialog>
  );
}

export function GrantButton(props: GrantProps): VNode {
  return <AddButton onClick={() => openDialog(<GrantForm {...props} />)}>Grant permission</AddButton>;
}

function confirmRevoking(permission: Permission): void {
  const { user, vhost, exchange } = permission;
  const topic = exchange !== undefined;
  const target = permissionPath(permission);
  const consequence = topic
    ? `The user may then use every routing key with ${exchangeLabel(exchange)}.`
    : "The user can then no longer use this virtual host.";
  confirmRemoval({
    verb: "Revoke",
    what: `the ${topic ? "topic " : ""}permission of ${user} in ${vhost}`,
    look: async () => ({ consequence, revision: (await read(target)).revision }),
    target,
  });
}

function columnsOf(topic: boolean | undefined): Column<Permission>[] {
  const pattern = (title: string, member: "configure" | "write" | "read"): Column<Permission> => ({
    title,
    sort: member,
    cell: (row) => (row[member] ? <code>{row[member]}</code> : <span class="muted">nothing</span>),
  });
  return [
    { title: "User", sort: "user", kind: "name", cell: ({ user }) => <a href={href(path`users/${user}`)}>{user}</a> },
    { ...VHOST_COLUMN, minor: false },
    topic ? { title: "Exchange", sort: "exchange", cell: (row) => row.exchange } : pattern("Configure", "configure"),
    pattern("Write", "write"),
    pattern("Read", "read"),
    actionsColumn((row) => ({
      Edit: () => prepareDialog(async () => <GrantForm topic={topic} edited={await read(permissionPath(row))} />),
      Revoke: () => confirmRevoking(row),
    })),
  ];
}

export function PermissionList(list: {
  target: string;
  advice: string;
  topic?: boolean;
  scoped?: boolean;
  searchable?: boolean;
}): VNode {
  return (
    <PagedList
      {...list}
      searches={list.searchable !== false && "user"}
      noun={list.topic ? "topic permissions" : "permissions"}
      icon="permission"
      columns={columnsOf(list.topic)}
      identify={({ user, vhost, exchange }) => [user, vhost, exchange]}
    />
  );
}

export function PermissionsPage({ topic }: { topic: boolean }): VNode {
  const vhost = useScope();
  const advice = topic
    ? "Without one, a user may use every routing key. Choose “Grant permission” to limit the keys on a topic exchange."
    : "Nobody can connect here. Choose “Grant permission” to let a user in.";
  return (
    <>
      <Heading title="Permissions" about="What each user may do in each virtual host">
        <GrantButton topic={topic} />
      </Heading>
      <Tabs base="permissions" current={topic ? "topic" : ""} tabs={{ "": "Queues and exchanges", topic: "Topics" }} />
      <PermissionList target={(vhost && path`vhosts/${vhost}/`) + listOf(topic)} topic={topic} scoped advice={advice} />
    </>
  );
}
