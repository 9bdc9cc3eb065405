import type { VNode } from "preact";
import { AuditPage } from "../pages/audit";
import { BindingsPage } from "../pages/bindings";
import { ConnectionPage, ConnectionsPage } from "../pages/connections";
import { ConsumersPage } from "../pages/consumers";
import { DefinitionsPage } from "../pages/definitions";
import { ExchangePage, ExchangesPage } from "../pages/exchanges";
import { HealthPage } from "../pages/health";
import { LinksPage } from "../pages/links";
import { OverviewPage } from "../pages/overview";
import { PermissionsPage } from "../pages/permissions";
import { PoliciesPage } from "../pages/policies";
import { QueuePage } from "../pages/queue";
import { QueuesPage } from "../pages/queues";
import { UserPage, UsersPage } from "../pages/users";
import { VhostPage, VhostsPage } from "../pages/vhosts";
import { ExplainPage } from "../routing/ExplainPage";
import type { Role } from "../state/session";
import type { IconName } from "../ui/Icon";

export interface Section {
  /** The first segment of its views' paths. */
  path: string;
  title: string;
  icon: IconName;
  group?: "Messaging" | "Clients" | "Administration";
  role?: Role;
  /** Takes the other segments, decoded. */
  view: (segments: string[]) => VNode;
}

export const SECTIONS: Section[] = [
  { path: "", title: "Overview", icon: "overview", view: () => <OverviewPage /> },
  { path: "health", title: "Health", icon: "health", view: () => <HealthPage /> },
  {
    path: "queues",
    title: "Queues",
    icon: "queue",
    group: "Messaging",
    view: ([vhost, name, tab = ""]) =>
      vhost && name ? <QueuePage key={`${vhost}\n${name}`} vhost={vhost} name={name} tab={tab} /> : <QueuesPage />,
  },
  {
    path: "exchanges",
    title: "Exchanges",
    icon: "exchange",
    group: "Messaging",
    view: ([vhost, name, tab = ""]) =>
      vhost && name ? (
        <ExchangePage key={`${vhost}\n${name}`} vhost={vhost} name={name} tab={tab} />
      ) : (
        <ExchangesPage />
      ),
  },
  { path: "bindings", title: "Bindings", icon: "binding", group: "Messaging", view: () => <BindingsPage /> },
  { path: "links", title: "Links", icon: "link", group: "Messaging", role: "monitoring", view: () => <LinksPage /> },
  { path: "explain", title: "Explain a route", icon: "route", group: "Messaging", view: () => <ExplainPage /> },
  {
    path: "connections",
    title: "Connections",
    icon: "connection",
    group: "Clients",
    view: ([name]) => (name ? <ConnectionPage key={name} name={name} /> : <ConnectionsPage />),
  },
  { path: "consumers", title: "Consumers", icon: "consumer", group: "Clients", view: () => <ConsumersPage /> },
  {
    path: "policies",
    title: "Policies",
    icon: "policy",
    group: "Administration",
    view: ([tab]) => <PoliciesPage key={tab} operator={tab === "operator"} />,
  },
  {
    path: "vhosts",
    title: "Virtual hosts",
    icon: "vhost",
    group: "Administration",
    view: ([name]) => (name ? <VhostPage key={name} name={name} /> : <VhostsPage />),
  },
  {
    path: "users",
    title: "Users",
    icon: "user",
    group: "Administration",
    role: "administrator",
    view: ([name]) => (name ? <UserPage key={name} name={name} /> : <UsersPage />),
  },
  {
    path: "permissions",
    title: "Permissions",
    icon: "permission",
    group: "Administration",
    role: "administrator",
    view: ([tab]) => <PermissionsPage key={tab} topic={tab === "topic"} />,
  },
  {
    path: "definitions",
    title: "Definitions",
    icon: "file",
    group: "Administration",
    role: "administrator",
    view: () => <DefinitionsPage />,
  },
  {
    path: "audit",
    title: "Audit trail",
    icon: "search",
    group: "Administration",
    role: "administrator",
    view: () => <AuditPage />,
  },
];
