import { type VNode, render } from "preact";
import { type Me, get, session, signOut } from "./api.js";
import { useLive } from "./live.js";
import { ConnectionPage, ConnectionsPage } from "./pages/connections.js";
import { OverviewPage } from "./pages/overview.js";
import { QueuePage } from "./pages/queue.js";
import { QueuesPage } from "./pages/queues.js";
import { RoutingPage } from "./pages/routing.js";
import { SignInPage } from "./pages/sign-in.js";
import { UsersPage } from "./pages/users.js";
import { Trouble } from "./parts/layout.js";
import { type Place, usePlace } from "./place.js";

const SECTIONS = { "": "Overview", queues: "Queues", routing: "Routing", connections: "Connections", users: "Users" };

function pageAt({ steps: [section, first, second], query }: Place, vhosts: readonly string[]): VNode {
  if (section === "queues" && first && second)
    return <QueuePage key={`${first} ${second}`} vhost={first} name={second} />;
  if (section === "queues") return <QueuesPage query={query} vhosts={vhosts} />;
  if (section === "routing") return <RoutingPage query={query} vhosts={vhosts} />;
  if (section === "connections" && first) return <ConnectionPage key={first} name={first} />;
  if (section === "connections") return <ConnectionsPage query={query} vhosts={vhosts} />;
  if (section === "users") return <UsersPage vhosts={vhosts} />;
  return <OverviewPage vhosts={vhosts} />;
}

function Console(): VNode {
  const place = usePlace();
  const { data, error } = useLive(
    "",
    () => Promise.all([get<Me>("whoami"), get<{ name: string }[]>("vhosts?columns=name")]),
    10_000,
  );
  if (data === undefined)
    return (
      <main>
        <Trouble error={error} />
      </main>
    );
  const [me, vhosts] = data;
  const sections = Object.entries(SECTIONS).filter(
    ([section]) => section !== "users" || me.tags.includes("administrator"),
  );
  return (
    <>
      <header>
        <a class="brand" href="#/">
          <img src="icon.svg" alt="" /> Linkwire
        </a>
        <nav aria-label="Sections">
          {sections.map(([section, title]) => (
            <a key={section} href={`#/${section}`} aria-current={section === place.steps[0] ? "page" : undefined}>
              {title}
            </a>
          ))}
        </nav>
        {me.name !== null && (
          <div class="actions">
            <span class="quiet">{me.name}</span>
            <button type="button" onClick={() => void signOut()}>
              Sign out
            </button>
          </div>
        )}
      </header>
      <main>
        {pageAt(
          place,
          vhosts.map(({ name }) => name),
        )}
      </main>
      <div id="announcements" role="status" />
    </>
  );
}

addEventListener("keydown", (event) => {
  const search = document.querySelector<HTMLElement>("input[type=search]");
  if (event.key !== "/" || search === null || (event.target as Element).closest("input, textarea, select, dialog"))
    return;
  event.preventDefault();
  search.focus();
});

const root = document.getElementById("console")!;
session.addEventListener("ended", () => render(<SignInPage />, root));
render(<Console />, root);
