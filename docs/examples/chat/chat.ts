// What every user of the chat agrees on, whichever protocol they speak.

export const EXCHANGES = [
  { name: "users", type: "direct" },
  { name: "rooms", type: "direct" },
  { name: "announcements", type: "fanout" },
];

interface Route {
  readonly exchange: string;
  readonly routingKey: string;
}

/** What a user's queue is bound to. */
export function interestsOf(user: string, room: string): Route[] {
  return [
    { exchange: "users", routingKey: user },
    { exchange: "rooms", routingKey: room },
    { exchange: "announcements", routingKey: "" },
  ];
}

/** "@ada hello" goes to Ada, "! hello" to everybody, and anything else to the speaker's room. */
export function routeOf(line: string, room: string): Route {
  const user = /^@(\S+)/.exec(line)?.[1];
  if (user !== undefined) return { exchange: "users", routingKey: user };
  return line.startsWith("!") ? { exchange: "announcements", routingKey: "" } : { exchange: "rooms", routingKey: room };
}
