import type { VNode } from "preact";
import { type Answer, create, read, replace } from "../api/client";
import { path } from "../api/paths";
import type { Account } from "../api/types";
import { go, href } from "../state/location";
import { useReading } from "../state/reading";
import { signedInUser } from "../state/session";
import { FormDialog, openDialog, prepareDialog } from "../ui/dialogs";
import { CheckField, type Entries, TextField } from "../ui/forms";
import { AddButton, Badges, Fields, Heading, Loaded } from "../ui/layout";
import { PagedList } from "../ui/PagedList";
import { confirmRemoval } from "../ui/removal";
import { actionsColumn, type Column } from "../ui/Table";
import { GrantButton, PermissionList } from "./permissions";

const TAGS: Record<string, string> = {
  management: "May use this console, in their virtual hosts",
  policymaker: "May also set policies",
  monitoring: "Sees every connection, and the nodes",
  administrator: "May do everything",
  impersonator: "May publish with another’s user-id",
};

function UserForm({ edited }: { edited?: Answer<Account> }): VNode {
  const user = edited?.data;
  const save = async (entries: Entries): Promise<string> => {
    const name = user?.name ?? entries.text("name");
    const password = entries.text("password");
    if (password !== entries.text("repeated")) throw new Error("The two passwords differ.");
    const body = { tags: entries.all("tags"), password: user ? password || undefined : password };
    if (edited) {
      await replace(path`users/${name}`, body, edited);
      return `Saved user ${name}.`;
    }
    await create(path`users/${name}`, body);
    go(path`users/${name}`);
    return `Added user ${name}.`;
  };
  const hint = user ? "Leave it empty to keep the old one." : "Without one, only a certificate signs in.";
  return (
    <FormDialog
      title={user ? `Edit user ${user.name}` : "Add a user"}
      action={user ? "Save" : "Add user"}
      onSubmit={save}
    >
      {!user && <TextField label="Name" name="name" required />}
      <div class="side-by-side">
        <TextField label="Password" name="password" type="password" autoComplete="new-password" hint={hint} />
        <TextField label="Password again" name="repeated" type="password" autoComplete="new-password" />
      </div>
      <fieldset>
        <legend>Tags</legend>
        {[...new Set([...Object.keys(TAGS), ...(user?.tags ?? [])])].map((tag) => (
          <CheckField
            key={tag}
            label={tag}
            name="tags"
            value={tag}
            hint={TAGS[tag]}
            initial={user?.tags.includes(tag)}
          />
        ))}
      </fieldset>
    </FormDialog>
  );
}

function edit({ name }: Account): void {
  prepareDialog(async () => <UserForm edited={await read(path`users/${name}`)} />);
}

function confirmDeletion({ name }: Account, onDone?: () => void): void {
  const self = name === signedInUser.get()?.name;
  const target = path`users/${name}`;
  const consequence = `${self ? "This is you: you will be signed out. " : ""}The user’s permissions go too, and their connections are closed. This cannot be undone.`;
  confirmRemoval({
    what: `user ${name}`,
    look: async () => ({ consequence, revision: (await read(target)).revision }),
    target,
    typeToConfirm: self ? name : undefined,
    onDone,
  });
}

const COLUMNS: Column<Account>[] = [
  { title: "Name", sort: "name", kind: "name", cell: ({ name }) => <a href={href(path`users/${name}`)}>{name}</a> },
  { title: "Tags", cell: ({ tags }) => <Badges labels={tags} /> },
  { title: "Password", minor: true, cell: (user) => (user.password_hash ? "Set" : <span class="muted">None</span>) },
  { title: "Limits", minor: true, cell: ({ limits }) => <Fields of={limits} none="None" /> },
  actionsColumn((user) => ({ Edit: () => edit(user), Delete: () => confirmDeletion(user) })),
];

export function UsersPage(): VNode {
  return (
    <>
      <Heading title="Users" about="Who may connect. Tags give access to this console and the HTTP API.">
        <AddButton onClick={() => openDialog(<UserForm />)}>Add user</AddButton>
      </Heading>
      <PagedList
        noun="users"
        icon="user"
        target="users"
        columns={COLUMNS}
        identify={({ name }) => name}
        advice="Choose “Add user” to let an application connect."
      />
    </>
  );
}

export function UserPage({ name }: { name: string }): VNode {
  const reading = useReading<Account>(path`users/${name}`);
  const user = reading.data;
  const about = user && (user.tags.length > 0 ? <Badges labels={user.tags} /> : "No tags, so only for AMQP");
  return (
    <>
      <Heading title={name} within={{ title: "Users", path: "users" }} about={about}>
        {user && (
          <>
            <GrantButton user={name} />
            <button onClick={() => edit(user)}>Edit</button>
            <button class="dangerous" onClick={() => confirmDeletion(user, () => go("users"))}>
              Delete
            </button>
          </>
        )}
      </Heading>
      <Loaded reading={reading}>
        {() => (
          <>
            <h2>Permissions</h2>
            <PermissionList
              searchable={false}
              target={path`users/${name}/permissions`}
              advice="This user cannot connect yet. Choose “Grant permission” to open a virtual host to them."
            />
          </>
        )}
      </Loaded>
    </>
  );
}
