import type { ComponentChildren, VNode } from "preact";
import type { Details } from "../api/types";
import { count, nameText, rate } from "../format";

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** The member by which the API sorts this column. */
  sort?: string;
  /** Numbers sort largest first. */
  kind?: "name" | "number" | "actions";
  /** Left out on a narrow screen. */
  minor?: boolean;
}

export interface Order {
  sort?: string;
  reverse: boolean;
}

interface TableProps<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  /** Keeps the focus on its row when others come and go. */
  identify: (row: Row) => unknown;
  order?: Order;
  onOrder?: (order: Order) => void;
  busy?: boolean;
}

function classOf<Row>({ kind, minor }: Column<Row>): string {
  return `${kind ? `cell-${kind}` : ""} ${minor ? "minor" : ""}`;
}

export function Table<Row>({ label, columns, rows, identify, order, onOrder, busy }: TableProps<Row>): VNode {
  const header = (column: Column<Row>): VNode => {
    const { title, sort, kind } = column;
    const direction = order?.reverse ? "descending" : "ascending";
    const sorted = sort !== undefined && sort === order?.sort;
    const reverse = sorted ? direction === "ascending" : kind === "number";
    return (
      <th key={title} scope="col" class={classOf(column)} aria-sort={sorted ? direction : undefined}>
        {sort && onOrder ? (
          <button onClick={() => onOrder({ sort, reverse })}>{title}</button>
        ) : (
          <span class={kind === "actions" ? "unseen" : ""}>{title}</span>
        )}
      </th>
    );
  };
  return (
    <div class="scroller">
      <table aria-label={label} aria-busy={busy}>
        <thead>
          <tr>{columns.map(header)}</tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={JSON.stringify(identify(row))}>
              {columns.map((column) => (
                <td key={column.title} class={classOf(column)}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export const VHOST_COLUMN: Column<{ vhost: string }> = {
  title: "Virtual host",
  sort: "vhost",
  minor: true,
  cell: (row) => nameText(row.vhost),
};

/** `actions` maps each button's label to what it does, or to false if the row has no such button. */
export function actionsColumn<Row>(actions: (row: Row) => Record<string, (() => void) | false>): Column<Row> {
  return {
    title: "Actions",
    kind: "actions",
    cell: (row) =>
      Object.entries(actions(row)).map(
        ([label, act]) =>
          act && (
            <button key={label} class="quiet" onClick={act}>
              {label}
            </button>
          ),
      ),
  };
}

/** Zeros are dimmed, so that the rest stands out. */
export function numberColumn<Row>(
  title: string,
  sort: string,
  pick: (row: Row) => number | undefined,
  { minor, format = count }: { minor?: boolean; format?: typeof count } = {},
): Column<Row> {
  const cell = (row: Row): VNode => <span class={pick(row) ? "" : "muted"}>{format(pick(row))}</span>;
  return { title, sort, kind: "number", minor, cell };
}

export function rateColumn<Member extends string>(
  title: string,
  member: Member,
): Column<{ message_stats?: Partial<Record<Member, Details>> }> {
  const sort = `message_stats.${member}.rate`;
  return numberColumn(title, sort, (row) => row.message_stats?.[member]?.rate, { minor: true, format: rate });
}

export const RATE_COLUMNS = [rateColumn("In", "publish_details"), rateColumn("Out", "deliver_get_details")];
