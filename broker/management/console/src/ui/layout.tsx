import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { Table } from "../api/types";
import { fieldText, nameText } from "../format";
import { href } from "../state/location";
import type { Reading } from "../state/reading";
import { Icon, type IconName } from "./Icon";

export type Tone = "good" | "warning" | "bad" | "neutral";

export interface Parent {
  children?: ComponentChildren;
}

interface HeadingProps extends Parent {
  title: string;
  /** The list that the page belongs to. */
  within?: { title: string; path: string };
  about?: ComponentChildren;
}

/** Its children are the page's actions. */
export function Heading({ title, within, about, children }: HeadingProps): VNode {
  useEffect(() => {
    document.title = `${title} · Quorate`;
  }, [title]);
  return (
    <header class="heading">
      <div>
        {within && (
          <a class="crumb" href={href(within.path)}>
            ‹ {within.title}
          </a>
        )}
        <h1>{nameText(title)}</h1>
        {about && <div class="about">{about}</div>}
      </div>
      <div class="actions">{children}</div>
    </header>
  );
}

export function Card({ title, actions, children }: Parent & { title?: string; actions?: ComponentChildren }): VNode {
  return (
    <section class="card" aria-label={title}>
      {title && (
        <header>
          <h2>{title}</h2>
          <div class="actions">{actions}</div>
        </header>
      )}
      {children}
    </section>
  );
}

export function Badge({ tone = "neutral", children }: Parent & { tone?: Tone }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** A badge for each label that is not false. */
export function Badges({ labels }: { labels: (string | false | null | undefined)[] }): VNode | null {
  if (!labels.some(Boolean)) return null;
  return <span class="badges">{labels.map((label) => label && <Badge key={label}>{label}</Badge>)}</span>;
}

export function Notice({ tone, children }: Parent & { tone: Tone }): VNode {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Icon name={tone} />
      <div>{children}</div>
    </div>
  );
}

export function Empty({ icon, title, children }: Parent & { icon: IconName; title: string }): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function Stat({ label, value, link }: { label: string; value: string; link?: string }): VNode {
  return (
    <div class="stat" role="group" aria-label={label}>
      <span>{label}</span>
      <strong>{link ? <a href={link}>{value}</a> : value}</strong>
    </div>
  );
}

/** Leaves out the facts that are undefined, null or false. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }): VNode {
  const known = Object.entries(of).filter(([, value]) => value !== undefined && value !== null && value !== false);
  return (
    <dl class="facts">
      {known.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

/** The fields of an AMQP table, or `none` if it has no fields. */
export function Fields({ of, none = "" }: { of: Table; none?: string }): VNode {
  const fields = Object.entries(of);
  if (fields.length === 0) return <span class="muted">{none}</span>;
  return (
    <ul class="fields">
      {fields.map(([name, value]) => (
        <li key={name}>
          <span class="muted">{name}:</span> {fieldText(value)}
        </li>
      ))}
    </ul>
  );
}

/** `tabs` maps the last segment of each tab's path to its label. */
export function Tabs({ base, current, tabs }: { base: string; current: string; tabs: Record<string, string> }): VNode {
  return (
    <nav class="tabs" aria-label="Sections">
      {Object.entries(tabs).map(([tab, label]) => (
        <a key={tab} href={href(tab ? `${base}/${tab}` : base)} aria-current={tab === current ? "page" : undefined}>
          {label}
        </a>
      ))}
    </nav>
  );
}

export function AddButton({ onClick, children }: Parent & { onClick: () => void }): VNode {
  return (
    <button class="primary" onClick={onClick}>
      <Icon name="add" />
      {children}
    </button>
  );
}

/** For a reading whose absence would look as if all were well. */
export function Unavailable({ what, reading: { error } }: { what: string; reading: Reading<unknown> }): VNode | null {
  if (!error) return null;
  return (
    <Notice tone="bad">
      <strong>Could not read {what}.</strong> {error.message}
    </Notice>
  );
}

interface LoadedProps<Data> {
  reading: Reading<Data>;
  children: (data: Data) => ComponentChildren;
}

/** Shows the data once there is any, and until then why there is none. */
export function Loaded<Data>({ reading: { data, error }, children }: LoadedProps<Data>): VNode {
  if (data !== undefined) return <>{children(data)}</>;
  if (!error) return <p class="loading">Loading…</p>;
  if (error.status === 404) {
    return (
      <Empty icon="search" title="Not found">
        It is gone, it never existed, or it is in a virtual host where you have no permissions.
      </Empty>
    );
  }
  return <Notice tone="bad">{error.message}</Notice>;
}
