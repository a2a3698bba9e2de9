// Has the database itself record who wrote what, by triggers that the brokers know nothing of.

/** A commit is stamped before its locks are released, so the stamps order any two that conflict. Nothing waits for them. */
export const HISTORY_SETTINGS = { track_commit_timestamp: "on" };

const TRIGGERS = `
create schema history;
create table history.events (
  id bigint generated always as identity, kind text not null, lease int, queue bigint, position bigint, detail text
);

create function history.on_member() returns trigger language plpgsql as $$
begin
  if tg_op = 'INSERT' then
    insert into history.events (kind, lease) values ('join', new.epoch);
  elsif tg_op = 'DELETE' then
    insert into history.events (kind, lease) values ('end', old.epoch);
  else
    -- A write is made under the lease whose row its transaction has advanced, or under none.
    perform set_config('history.lease', new.epoch::text, true);
  end if;
  return null;
end $$;

create function history.on_definition() returns trigger language plpgsql as $$
begin
  if new.queue is not null then
    insert into history.events (kind, lease, queue, detail)
    values ('own', new.owner, new.queue, (convert_from(new.name, 'utf8')::json ->> 1)::json ->> 1);
  end if;
  return null;
end $$;

create function history.on_write() returns trigger language plpgsql as $$
declare
  lease int := nullif(current_setting('history.lease', true), '');
begin
  if tg_table_name = 'entries' and tg_op = 'INSERT' then
    insert into history.events (kind, lease, queue, position, detail) values ('store', lease, new.queue, new.position,
      substring(encode(coalesce(new.bytes, (select bytes from linkwire.bodies where id = new.body)), 'escape')
        from '<<([a-z0-9.:-]+)>>'));
  elsif tg_op <> 'DELETE' or not exists (select from linkwire.dropped where queue = old.queue) then
    -- Anybody may sweep up after a deleted queue.
    insert into history.events (kind, lease, queue, detail)
    values ('write', lease, coalesce(new.queue, old.queue), lower(tg_op) || ' ' || tg_table_name);
  end if;
  return null;
end $$;

create trigger history after insert or update or delete on linkwire.members
  for each row execute function history.on_member();
create trigger history after insert or update on linkwire.definitions
  for each row execute function history.on_definition();
create trigger history after insert or update or delete on linkwire.entries
  for each row execute function history.on_write();
create trigger history after insert or update or delete on linkwire.records
  for each row execute function history.on_write();
insert into history.events (kind, lease) select 'join', epoch from linkwire.members;
`;

/** Call it once the store has its schema, and before it has a queue. */
export async function recordHistory(database) {
  await database.query(TRIGGERS);
}

/**
 * In the order of the commits. A lease may `join` and `end`, and come to `own` a queue, whose name is the detail. It may
 * `store` a message, whose id is the detail, or make any other `write` to a queue.
 */
export async function readHistory(database) {
  const events = await database.query(`
    select kind, lease, queue, position::float8, detail from history.events
    order by pg_xact_commit_timestamp(xmin), xmin::text::bigint, id`);
  const names = new Map(events.filter(({ kind }) => kind === "own").map(({ queue, detail }) => [queue, detail]));
  return events.map((event) => ({ ...event, queue: names.get(event.queue) ?? event.queue }));
}
