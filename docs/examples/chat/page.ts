// A user in a browser, with Linkwire's client and AMQP 1.0 over WebSocket.
import { type AmqpError, connect } from "linkwire";
import { interestsOf, routeOf } from "./chat.js";

const [user = "ada", room = "kitchen"] = location.hash.match(/\w+/g) ?? [];
const status = document.querySelector("p")!;
const input = document.querySelector("input")!;

// The queue goes with the connection, so coming back means loading the page again.
const connection = await connect(await (await fetch("amqp-url")).text(), { reconnect: false });
void connection.closed.then(() => (status.textContent = "disconnected"));
const queue = `user.${user}`;
await connection.declareQueue(queue, { durable: false, autoDelete: true });
for (const route of interestsOf(user, room)) await connection.bind({ ...route, queue });
const inbox = await connection.openReceiver({ queue });
const outbox = await connection.openSender<string>(null);

document.querySelector("form")!.addEventListener("submit", (event) => {
  event.preventDefault();
  outbox.send({ body: `${user}: ${input.value}` }, { to: routeOf(input.value, room) }).then(
    () => (status.textContent = "sent"),
    ({ code, message }: AmqpError) => (status.textContent = code === "released" ? "nobody has that name" : message),
  );
  input.value = "";
});
document.querySelector("button")!.disabled = false;
status.textContent = `${user} is in the ${room}`;

await inbox.consume(({ message }) => {
  document.querySelector("ul")!.appendChild(document.createElement("li")).textContent = message.text();
});
