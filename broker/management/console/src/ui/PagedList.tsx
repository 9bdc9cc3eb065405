import type { ComponentChildren, VNode } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { withQuery } from "../api/paths";
import type { Page } from "../api/types";
import { count } from "../format";
import { amendQuery, useQuery } from "../state/location";
import { useReading } from "../state/reading";
import { Icon, type IconName } from "./Icon";
import { Card, Empty, Loaded } from "./layout";
import { ScopeSelect, useAfterTyping } from "./pickers";
import { type Column, Table } from "./Table";

const PAGE_SIZE = 50;

interface PagedListProps<Row> {
  /** What it lists, in the plural. */
  noun: string;
  target: string;
  columns: Column<Row>[];
  identify: (row: Row) => unknown;
  /** What the API's search looks at, unless that is the name; false where all rows have the same. */
  searches?: string | false;
  /** Whether `target` follows the chosen virtual host. */
  scoped?: boolean;
  icon: IconName;
  /** What to do when there are none. */
  advice: ComponentChildren;
}

function SearchBox({ label }: { label: string }): VNode {
  const { search = "", regex } = useQuery();
  const input = useRef<HTMLInputElement>(null);
  const sent = useRef("");
  const sendSoon = useAfterTyping((typed) => {
    sent.current = typed;
    amendQuery({ search: typed, page: undefined });
  });
  // A link or the history changes the search too. The echo of what was typed must not undo later keys.
  useLayoutEffect(() => {
    if (input.current && search !== sent.current) input.current.value = sent.current = search;
  }, [search]);
  return (
    <>
      <div class="search">
        <Icon name="search" />
        <input
          type="search"
          aria-label={label}
          aria-keyshortcuts="/"
          placeholder={label}
          ref={input}
          onInput={(event) => sendSoon(event.currentTarget.value)}
        />
      </div>
      <label class="check">
        <input
          type="checkbox"
          checked={regex === "true"}
          onChange={(event) => amendQuery({ regex: event.currentTarget.checked || undefined, page: undefined })}
        />
        Regex
      </label>
    </>
  );
}

interface PagerProps {
  /** From 0. */
  first: number;
  shown: number;
  total: number;
  onPrevious: () => void;
  onNext: () => void;
  children?: ComponentChildren;
}

export function Pager({ first, shown, total, onPrevious, onNext, children }: PagerProps): VNode {
  return (
    <footer class="pager">
      <span>{`${count(first + 1)}–${count(first + shown)} of ${count(total)}`}</span>
      {shown < total && (
        <div class="actions">
          {children}
          <button disabled={first === 0} onClick={onPrevious}>
            Previous
          </button>
          <button disabled={first + shown >= total} onClick={onNext}>
            Next
          </button>
        </div>
      )}
    </footer>
  );
}

/** One page of a list. The broker searches, sorts and pages it, as the view's URL says. */
export function PagedList<Row>(props: PagedListProps<Row>): VNode {
  const { noun, target, columns, identify, searches = "name", scoped, icon, advice } = props;
  const { search, regex, sort, reverse, page = "1" } = useQuery();
  const reading = useReading<Page<Row>>(
    withQuery(target, {
      paged: true,
      page,
      page_size: PAGE_SIZE,
      name: search,
      use_regex: regex,
      sort,
      sort_reverse: reverse,
    }),
  );
  // The list has shrunk, and the page with it.
  const pastTheEnd = reading.error?.status === 400 && !reading.pending && page !== "1";
  useEffect(() => {
    if (pastTheEnd) amendQuery({ page: undefined });
  }, [pastTheEnd]);

  const show = (found: Page<Row>): VNode => {
    if (found.total_count === 0) {
      return (
        <Empty icon={icon} title={`No ${noun}`}>
          {advice}
        </Empty>
      );
    }
    if (found.filtered_count === 0) {
      return (
        <Empty icon="search" title={`No ${noun} match`}>
          Shorten or clear the search to see the other {count(found.total_count)}.
        </Empty>
      );
    }
    return (
      <>
        <Table
          label={noun}
          columns={columns}
          rows={found.items}
          identify={identify}
          busy={reading.pending}
          order={{ sort, reverse: reverse === "true" }}
          onOrder={(order) => amendQuery({ sort: order.sort, reverse: order.reverse || undefined, page: undefined })}
        />
        <Pager
          first={(found.page - 1) * found.page_size}
          shown={found.items.length}
          total={found.filtered_count}
          onPrevious={() => amendQuery({ page: found.page - 1 })}
          onNext={() => amendQuery({ page: found.page + 1 })}
        />
      </>
    );
  };

  return (
    <Card>
      {searches && (
        <div class="toolbar">
          <SearchBox label={`Search by ${searches}`} />
          {scoped && <ScopeSelect />}
        </div>
      )}
      <Loaded reading={reading}>{show}</Loaded>
    </Card>
  );
}
