/** The longest delay that the platform's timers hold. */
const MAX_DELAY_MS = 2 ** 31 - 1;

/** Rings once, at the earliest time that it has been set for since it last rang. */
export interface Alarm {
  /** In milliseconds since the epoch, however far off. */
  setBy(time: number): void;
  cancel(): void;
}

/** The nodes' alarms, so that closing the broker leaves none running. */
export class Timers {
  readonly #running = new Set<Alarm>();
  #closed = false;

  alarm(ring: () => void): Alarm {
    let timer: ReturnType<typeof setTimeout> | undefined;
    let due = Infinity;
    const wait = (): void => {
      timer = setTimeout(onTimeout, Math.min(Math.max(due - Date.now(), 0), MAX_DELAY_MS));
    };
    const onTimeout = (): void => {
      if (Date.now() < due) return wait();
      alarm.cancel();
      ring();
    };
    const alarm: Alarm = {
      setBy: (time) => {
        if (time >= due || this.#closed) return;
        clearTimeout(timer);
        due = time;
        this.#running.add(alarm);
        wait();
      },
      cancel: () => {
        clearTimeout(timer);
        due = Infinity;
        this.#running.delete(alarm);
      },
    };
    return alarm;
  }

  after(delayMs: number, ring: () => void): Alarm {
    const alarm = this.alarm(ring);
    alarm.setBy(Date.now() + delayMs);
    return alarm;
  }

  close(): void {
    this.#closed = true;
    for (const alarm of this.#running) alarm.cancel();
  }
}
