// The standard's 235 MUST keywords, each named by its section and its place there: `2.6.7#3` is the third in 2.6.7.

/** How many each section has. 0.1 is the overview's introduction, and 0.2 its conformance clause. */
// prettier-ignore
const COUNTS: readonly (readonly [section: string, count: number])[] = [
  ["0.1", 3], ["0.2", 10], ["1.4", 2], ["1.6.23", 2],
  ["2.1.2", 1], ["2.2", 9], ["2.3.1", 1], ["2.3.2", 1], ["2.4.1", 2], ["2.4.3", 3], ["2.4.5", 3], ["2.4.6", 1],
  ["2.5", 1], ["2.5.1", 2], ["2.5.4", 2], ["2.5.5", 1], ["2.5.6", 4], ["2.6.1", 2], ["2.6.3", 4], ["2.6.4", 1],
  ["2.6.5", 6], ["2.6.6", 1], ["2.6.7", 7], ["2.6.12", 2], ["2.6.13", 7], ["2.6.14", 2], ["2.7.1", 9], ["2.7.2", 5],
  ["2.7.3", 10], ["2.7.4", 11], ["2.7.5", 15], ["2.7.6", 2], ["2.7.9", 1], ["2.8.24", 1],
  ["3.2", 2], ["3.2.1", 12], ["3.2.2", 1], ["3.2.3", 1], ["3.2.4", 3], ["3.2.10", 2], ["3.4.1", 1], ["3.4.4", 1],
  ["3.4.5", 2], ["3.4.6", 14], ["3.5.1", 1], ["3.5.2", 2], ["3.5.3", 9], ["3.5.4", 4], ["3.5.8", 2], ["3.5.9", 3],
  ["4.2", 4], ["4.3", 4], ["4.4", 1], ["4.4.1", 5], ["4.4.2", 2], ["4.4.3", 3], ["4.4.4", 8], ["4.5.2", 2],
  ["5.1", 1], ["5.2", 2], ["5.3", 1], ["5.3.1", 2], ["5.3.2", 3], ["5.3.3.2", 2], ["5.3.3.5", 1],
];

export const KEYWORDS: readonly string[] = COUNTS.flatMap(([section, count]) =>
  Array.from({ length: count }, (_, index) => `${section}#${index + 1}`),
);

export interface Unshowable {
  readonly keywords: readonly string[];
  readonly rule: string;
  readonly reason: string;
}

/** The keywords that no case covers. */
export const UNSHOWABLE: readonly Unshowable[] = [
  {
    keywords: ["0.1#2", "0.1#3"],
    rule: "MUST and MUST NOT mean what RFC 2119 says.",
    reason: "This only defines the words.",
  },
  {
    keywords: ["2.1.2#1"],
    rule: "A frame arrives only after all those before it.",
    reason: "TCP provides this, whatever the peer does.",
  },
  {
    keywords: ["2.5.6#2", "2.5.6#4"],
    rule: "A peer tracks its partner's outgoing window.",
    reason: "That number is never sent, and nothing has to depend on it.",
  },
  {
    keywords: ["2.7.1#8"],
    rule: "A peer that needs a capability which is not offered closes the connection.",
    reason: "An open says what a peer desires, and not what it needs.",
  },
  {
    keywords: ["2.7.1#9", "2.7.2#5", "2.7.3#10"],
    rule: "A peer uses no capability that it has not declared as desired.",
    reason: "What using one looks like is defined by each extension.",
  },
  {
    keywords: ["3.2.1#2"],
    rule: "A durable message survives a crash of its intermediary.",
    reason: "It takes a crash, which the wire cannot bring about.",
  },
  {
    keywords: ["3.4.6#13", "3.4.6#14"],
    rule: "A resuming sender that reached an outcome by itself aborts the delivery, or restates that outcome.",
    reason: "Nothing on the wire makes a sender reach an outcome and leave it unsettled.",
  },
  {
    keywords: ["4.4.4#5"],
    rule: "A resource that can no longer apply a promised outcome does not commit.",
    reason: "It takes a failure inside the resource, between its promise and the commit.",
  },
  {
    keywords: ["4.4.4#8"],
    rule: "A controller's outcome for a message that it acquired in a transaction is in that transaction.",
    reason: "Only a controller can ask to acquire in a transaction, and no task of the client's contract does.",
  },
  {
    keywords: ["4.5.2#1"],
    rule: "A declare with a global-id joins that global transaction.",
    reason: "The standard defines no global-id, and no way to observe a global transaction.",
  },
];
