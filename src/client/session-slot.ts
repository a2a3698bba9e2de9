import type { Session, SessionObserver } from "../engine/session.js";
import type { Uplink } from "./uplink.js";

/** A session as a client's links see it: begun when one needs it, and again after it has ended. */
export class SessionSlot {
  readonly #uplink: Uplink;
  readonly #observer: SessionObserver | undefined;
  #session: Session | undefined = undefined;

  constructor(uplink: Uplink, observer?: SessionObserver) {
    this.#uplink = uplink;
    this.#observer = observer;
  }

  /** Undefined while there is no connection. Throws if the connection has no channel left. */
  session(): Session | undefined {
    if (this.#session?.ended !== false) {
      this.#session = this.#uplink.current?.wire.engine.begin();
      if (this.#session !== undefined) this.#session.observer = this.#observer;
    }
    return this.#session;
  }

  /** Returns whether there was a session, whose end the peer now has to answer. */
  end(): boolean {
    const live = this.#session?.ended === false;
    this.#session?.end();
    return live;
  }
}
