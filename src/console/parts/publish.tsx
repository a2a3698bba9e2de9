import type { VNode } from "preact";
import { exchangeId, path, request } from "../api.js";
import { exchangeTitle, objectIn } from "../format.js";
import { Action, type Values } from "./action.js";
import { Field } from "./layout.js";

/** To a queue, or else to an exchange. */
export function Publish({
  vhost,
  queue,
  exchange = "",
  routingKey,
}: {
  vhost: string;
  queue?: string;
  exchange?: string;
  routingKey?: string;
}): VNode {
  const publish = async (values: Values): Promise<string> => {
    const properties = {
      delivery_mode: values("durable") ? 2 : 1,
      content_type: values("type") || undefined,
      headers: objectIn("Headers", values("headers")),
    };
    const message = { routing_key: queue ?? values("key"), payload: values("body"), properties };
    const { routed } = await request<{ routed: boolean }>(
      "POST",
      path`exchanges/${vhost}/${exchangeId(exchange)}/publish`,
      message,
    );
    if (!routed) throw new Error("The message matched no binding, so no queue has it.");
    return "Published.";
  };
  return (
    <Action label="Publish" title={`Publish to ${queue ?? exchangeTitle(exchange)}`} act={publish}>
      {queue === undefined && (
        <Field label="Routing key">
          <input name="key" defaultValue={routingKey} />
        </Field>
      )}
      <Field label="Body">
        <textarea name="body" rows={6} spellcheck={false} />
      </Field>
      <Field label="Content type">
        <input name="type" placeholder="application/json" />
      </Field>
      <Field label="Headers">
        <input name="headers" class="code" placeholder='{"region": "north"}' />
      </Field>
      <label class="tick">
        <input type="checkbox" name="durable" defaultChecked /> Durable
      </label>
    </Action>
  );
}
