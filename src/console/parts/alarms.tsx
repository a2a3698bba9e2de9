import type { VNode } from "preact";
import type { Alarm, Overview } from "../api.js";
import { counted, whole } from "../format.js";

export const ALARMS: Readonly<Record<Alarm, string>> = {
  memory: "low on memory",
  disk: "low on disk",
  database: "cut off from the database",
};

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
          The totals leave out {silent === 1 ? "its" : "their"} connections, and the messages in{" "}
          {counted(totals.uncounted_queues, "queue")}.
        </p>
      )}
    </>
  );
}
