// Version 1 of the schema: how transactions ended.

export const VERDICTS = `
-- Gives rulings in order. Their answers also stay with the lease, for a caller whose connection breaks.
create function rule(
  caller int, its_holder uuid, its_fence bigint, confirmed bigint,
  ids bytea[], coordinators bigint[], wanted text[], releases boolean[], names bytea[], its_details bytea[]
) returns text language plpgsql as $$
declare
  r record;
  answer text;
  answers text[] := '{}';
begin
  perform advance(caller, its_holder, its_fence, confirmed);
  for r in select * from unnest(ids, coordinators, wanted, releases, names, its_details)
    ruling(id, coordinator, verdict, is_release, name, details)
  loop
    if r.is_release then
      update verdicts set verdict = r.verdict, name = null, details = null where id = r.id and verdict = 'held';
      answer := found::text;
    else
      insert into verdicts (id, coordinator, verdict, name, details)
      values (r.id, r.coordinator, r.verdict, r.name, r.details)
      on conflict do nothing returning verdict into answer;
      if not found then
        -- Either it has a verdict, or another is held under its name.
        insert into verdicts (id, coordinator, verdict)
        values (r.id, r.coordinator, case when r.verdict = 'held' then 'aborted' else r.verdict end)
        on conflict (id) do update set verdict = verdicts.verdict returning verdict into answer;
      end if;
    end if;
    answers := answers || answer;
  end loop;
  answer := array_to_string(answers, ' ');
  update members set outcome = answer where epoch = caller;
  return answer;
end $$;
`;
