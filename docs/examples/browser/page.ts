// The page's script. It is the same client as in Node, over the browser's WebSocket.
import { connect } from "linkwire";

const status = document.querySelector("p")!;
const input = document.querySelector("input")!;
const list = document.querySelector("ul")!;

const connection = await connect(await (await fetch("amqp-url")).text());
const said = await connection.openSender<string>("said");
const heard = await connection.openReceiver<string>("heard");

document.querySelector("form")!.addEventListener("submit", (event) => {
  event.preventDefault();
  said.send({ body: input.value }).then(
    () => (status.textContent = "accepted"),
    (error: Error) => (status.textContent = error.message),
  );
  input.value = "";
});
document.querySelector("button")!.disabled = false;
status.textContent = "connected";

await heard.consume(({ message }) => {
  list.appendChild(document.createElement("li")).textContent = message.text();
});
