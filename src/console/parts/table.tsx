import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import type { Page } from "../api.js";
import { whole } from "../format.js";
import { setQuery } from "../place.js";

export const PAGE_SIZE = 50;

export interface Column<T> {
  readonly title: string;
  readonly cell: (row: T) => ComponentChildren;
  readonly number?: true;
  /** Left out in a narrow window. */
  readonly minor?: true;
  /** What the API sorts it by. */
  readonly sort?: string;
}

interface Props<T> {
  readonly rows: readonly T[];
  readonly columns: readonly (Column<T> | false)[];
  readonly keyOf?: (row: T) => string;
  /** Makes the headers sort. */
  readonly query?: URLSearchParams;
}

export function Rows<T>({ rows, columns: given, keyOf, query }: Props<T>): VNode {
  const columns = given.filter((column) => column !== false);
  const classOf = ({ number, minor }: Column<T>): string =>
    [number && "number", minor && "minor"].filter(Boolean).join(" ");
  const sortedBy = query?.get("sort") ?? "name";
  const reversed = query?.has("sort_reverse") === true;
  const sortBy = ({ sort, number }: Column<T>): void => {
    const reverse = sort === sortedBy ? !reversed : number || sort!.includes(",");
    setQuery({ sort: sort!, sort_reverse: reverse ? "true" : "", page: "" });
  };
  return (
    <div class="rows">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th
                key={column.title}
                scope="col"
                class={classOf(column)}
                aria-sort={query && column.sort === sortedBy ? (reversed ? "descending" : "ascending") : undefined}
              >
                {query && column.sort ? (
                  <button type="button" onClick={() => sortBy(column)}>
                    {column.title}
                  </button>
                ) : (
                  column.title
                )}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={keyOf?.(row) ?? index}>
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

/** For rows that are all here already. */
export function PagedRows<T>({ rows, ...rest }: Props<T>): VNode {
  const [wanted, setPage] = useState(1);
  const page = Math.max(1, Math.min(wanted, Math.ceil(rows.length / PAGE_SIZE)));
  return (
    <>
      <Rows {...rest} rows={rows.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE)} />
      <Pager page={page} count={rows.length} onTurn={setPage} />
    </>
  );
}

/** For rows that the API pages, by the query in the URL. */
export function QueriedRows<T>({
  page,
  ...rest
}: Omit<Props<T>, "rows"> & { page: Page<T>; query: URLSearchParams }): VNode {
  return (
    <>
      <Rows {...rest} rows={page.items} />
      <Pager
        page={Number(rest.query.get("page") ?? 1)}
        count={page.filtered_count}
        onTurn={(next) => setQuery({ page: String(next) })}
      />
    </>
  );
}

export function pageQuery(query: URLSearchParams, columns: string): string {
  return new URLSearchParams({
    page: "1",
    ...Object.fromEntries(query),
    page_size: String(PAGE_SIZE),
    columns,
  }).toString();
}

function Pager({ page, count, onTurn }: { page: number; count: number; onTurn: (page: number) => void }): VNode | null {
  const last = Math.ceil(count / PAGE_SIZE);
  if (last <= 1 && page === 1) return null;
  // Not `disabled`, which would drop the focus on reaching the end.
  return (
    <div class="pager">
      <span class="quiet">
        {whole(Math.min((page - 1) * PAGE_SIZE + 1, count))}–{whole(Math.min(page * PAGE_SIZE, count))} of{" "}
        {whole(count)}
      </span>
      <button type="button" aria-disabled={page <= 1} onClick={() => onTurn(Math.max(1, Math.min(page - 1, last)))}>
        Previous
      </button>
      <button type="button" aria-disabled={page >= last} onClick={() => onTurn(Math.min(page + 1, last))}>
        Next
      </button>
    </div>
  );
}

export function Search({ label, query }: { label: string; query: URLSearchParams }): VNode {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      aria-keyshortcuts="/"
      maxLength={255}
      value={query.get("name") ?? ""}
      onInput={(event) => setQuery({ name: event.currentTarget.value, page: "" })}
    />
  );
}

export function Unknown(): VNode {
  return (
    <span class="quiet" role="img" aria-label="Not known">
      –
    </span>
  );
}

export function Count({ value }: { value: number | null | undefined }): VNode {
  if (value === null || value === undefined) return <Unknown />;
  return <span class={value < 0.5 ? "quiet" : undefined}>{whole(value)}</span>;
}
