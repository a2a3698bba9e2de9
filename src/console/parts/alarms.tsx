import type { VNode } from "preact";
import { type Alarm, type Overview, get } from "../api.js";
import { counted, whole } from "../format.js";
import { useLive } from "../live.js";

const REFRESH_MS = 5000;

export const ALARMS: Readonly<Record<Alarm, string>> = {
  memory: "low on memory",
  disk: "low on disk",
  database: "cut off from the database",
};

/** For a page that does not load the overview itself. */
export function LiveAlarms(): VNode | null {
  const { data } = useLive("", () => get<Overview>("overview"), REFRESH_MS);
  return data ? <Alarms overview={data} /> : null;
}

/** What is wrong with the broker as a whole. */
export function Alarms({ overview: { alarm, cluster, object_totals: totals } }: { overview: Overview }): VNode {
  const alarms = cluster?.alarms ?? (alarm ? [{ node: "The broker", alarm }] : []);
  const silent = cluster ? cluster.members - cluster.reachable_members : 0;
  return (
    <>
      {[...new Set(alarms.map((each) => each.alarm))].map((kind) => {
        const [first, ...others] = alarms.filter((each) => each.alarm === kind);
        return (
          <p key={kind} class="notice bad" role="alert">
            <b>
              {others.length > 0 ? (
                `${others.length + 1} members are`
              ) : (
                <>
                  <bdi>{first!.node}</bdi> is
                </>
              )}{" "}
              {ALARMS[kind]}.
            </b>{" "}
            Publishers are held back, and consumers carry on.
          </p>
        );
      })}
      {silent > 0 && (
        <p class="notice bad" role="alert">
          <b>
            {whole(silent)} of {counted(cluster!.members, "member")} {silent === 1 ? "does" : "do"} not answer.
          </b>{" "}
          {silent === 1 ? "Its" : "Their"} connections are left out, and so are the messages in{" "}
          {counted(totals.uncounted_queues, "queue")}.
        </p>
      )}
    </>
  );
}
