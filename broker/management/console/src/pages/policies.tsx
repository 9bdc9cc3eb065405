import type { VNode } from "preact";
import { type Answer, create, read, replace } from "../api/client";
import { listPath, path } from "../api/paths";
import type { EndangeredQueue, Policy, PolicyPreview } from "../api/types";
import { useScope } from "../state/location";
import { hasRole } from "../state/session";
import { type Prospect, useAgreement } from "../ui/agreement";
import { FormDialog, openDialog, prepareDialog } from "../ui/dialogs";
import { type Entries, SelectField, TextField } from "../ui/forms";
import { AddButton, Fields, Heading, Tabs } from "../ui/layout";
import { PagedList } from "../ui/PagedList";
import { useVhostChoice } from "../ui/pickers";
import { confirmRemoval } from "../ui/removal";
import { actionsColumn, type Column, VHOST_COLUMN } from "../ui/Table";
import { readTable, TableField } from "../ui/TableField";
import { prospectOf } from "./endangered";
import { OPERATOR_POLICY_KEYS, POLICY_KEYS } from "./presets";

const QUEUE_KINDS = ["queues", "classic_queues", "quorum_queues", "streams"];

const ORDINARY = {
  list: "policies",
  noun: "policy",
  role: "policymaker",
  presets: POLICY_KEYS,
  appliesTo: [...QUEUE_KINDS, "exchanges", "all"],
  advice: "A policy sets a TTL, a length limit or a dead-letter exchange on running queues. A policymaker can add one.",
} as const;

const OPERATOR = {
  list: "operator-policies",
  noun: "operator policy",
  role: "administrator",
  presets: OPERATOR_POLICY_KEYS,
  appliesTo: QUEUE_KINDS,
  advice: "An operator policy is a ceiling that arguments and policies cannot raise. An administrator can add one.",
} as const;

type Kind = typeof ORDINARY | typeof OPERATOR;

async function findEndangered(target: string, body: object): Promise<EndangeredQueue[]> {
  return (await read<PolicyPreview>(`${target}/preview`, JSON.stringify(body))).data.endangered_queues;
}

function PolicyForm({ kind, edited }: { kind: Kind; edited?: Answer<Policy> }): VNode {
  const old = edited?.data;
  const agreement = useAgreement();
  const { vhost, field } = useVhostChoice(old?.vhost);
  const save = async (entries: Entries): Promise<string | undefined> => {
    const name = old?.name ?? entries.text("name");
    const target = path`${kind.list}/${vhost}/${name}`;
    const body = {
      pattern: entries.text("pattern"),
      "apply-to": entries.text("apply-to"),
      priority: entries.text("priority"),
      definition: readTable(entries, "definition"),
      all_queue_types: old?.all_queue_types,
    };
    const endangered = await findEndangered(target, body);
    const prospect = prospectOf(endangered);
    const terms = JSON.stringify([target, body, prospect.terms]);
    if (endangered.length > 0 && !agreement.covers({ ...prospect, terms }, entries)) return undefined;
    await (edited ? replace(target, body, edited) : create(target, body));
    return `Saved ${kind.noun} ${name}.`;
  };
  const appliesTo = [...new Set([...kind.appliesTo, old?.["apply-to"] ?? "queues"])];
  return (
    <FormDialog
      title={old ? `Edit ${kind.noun} ${old.name}` : `New ${kind.noun}`}
      action={agreement.seen ? "Save and tighten limits" : "Save"}
      dangerous={agreement.seen !== undefined}
      onSubmit={save}
    >
      {!old && (
        <div class="side-by-side">
          <TextField label="Name" name="name" required />
          {field}
        </div>
      )}
      <TextField
        label="Pattern"
        name="pattern"
        initial={old?.pattern}
        required={old?.pattern !== ""}
        placeholder="^orders\."
        hint="A regular expression; .* matches every name."
      />
      <div class="side-by-side">
        <SelectField label="Applies to" name="apply-to" options={appliesTo} initial={old?.["apply-to"]} />
        <TextField label="Priority" name="priority" type="number" initial={String(old?.priority ?? 0)} required />
      </div>
      <TableField
        label="Definition"
        noun="setting"
        name="definition"
        initial={old?.definition}
        presets={kind.presets}
      />
      {agreement.view}
    </FormDialog>
  );
}

function columnsOf(kind: Kind): Column<Policy>[] {
  const pathOf = ({ vhost, name }: Policy): string => path`${kind.list}/${vhost}/${name}`;
  const edit = (policy: Policy): void =>
    prepareDialog(async () => <PolicyForm kind={kind} edited={await read(pathOf(policy))} />);
  const confirmDeletion = (policy: Policy): void => {
    const target = pathOf(policy);
    const look = async (): Promise<Prospect> => {
      const { revision } = await read(target);
      const prospect = prospectOf(await findEndangered(target, { deleted: true }));
      const consequence = (
        <>
          <p>
            What it matches in {policy.vhost} loses these settings at once, and takes those of the next that matches.
          </p>
          {prospect.consequence}
        </>
      );
      return { ...prospect, consequence, revision };
    };
    confirmRemoval({ what: `${kind.noun} ${policy.name}`, look, target });
  };
  return [
    { title: "Name", sort: "name", kind: "name", cell: ({ name }) => name },
    VHOST_COLUMN,
    { title: "Pattern", sort: "pattern", cell: ({ pattern }) => (pattern ? <code>{pattern}</code> : "every name") },
    { title: "Applies to", sort: "apply-to", minor: true, cell: (policy) => policy["apply-to"] },
    { title: "Definition", minor: true, cell: ({ definition }) => <Fields of={definition} /> },
    { title: "Priority", sort: "priority", kind: "number", minor: true, cell: ({ priority }) => priority },
    actionsColumn((policy) => ({
      Edit: hasRole(kind.role) && (() => edit(policy)),
      Delete: hasRole(kind.role) && (() => confirmDeletion(policy)),
    })),
  ];
}

export function PoliciesPage({ operator }: { operator: boolean }): VNode {
  const kind = operator ? OPERATOR : ORDINARY;
  return (
    <>
      <Heading
        title="Policies"
        about="Settings by name. Of those that match, the one with the highest priority applies."
      >
        {hasRole(kind.role) && (
          <AddButton onClick={() => openDialog(<PolicyForm kind={kind} />)}>Add {kind.noun}</AddButton>
        )}
      </Heading>
      <Tabs
        base="policies"
        current={operator ? "operator" : ""}
        tabs={{ "": "Policies", operator: "Operator policies" }}
      />
      <PagedList
        noun={kind.list.replace("-", " ")}
        icon="policy"
        target={listPath(kind.list, useScope())}
        scoped
        columns={columnsOf(kind)}
        identify={({ vhost, name }) => [vhost, name]}
        advice={kind.advice}
      />
    </>
  );
}
