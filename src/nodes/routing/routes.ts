import type { Filterable } from "../filters/filterable.js";
import { HeadersRoutes } from "./headers.js";
import { type Routes, Targets, argumentsKey } from "./table.js";
import { TopicRoutes } from "./topic.js";

export { type Routes, argumentsKey };

export type DistributorType = "direct" | "fanout" | "topic" | "headers";

export function createRoutes<T>(type: DistributorType): Routes<T> {
  switch (type) {
    case "direct":
      return new DirectRoutes();
    case "fanout":
      return new FanoutRoutes();
    case "topic":
      return new TopicRoutes();
    case "headers":
      return new HeadersRoutes();
  }
}

class DirectRoutes<T> implements Routes<T> {
  private readonly byKey = new Map<string, Targets<T>>();

  add(key: string, args: ReadonlyMap<string, unknown>, target: T): void {
    const targets = this.byKey.get(key) ?? new Targets();
    targets.add(argumentsKey(args), target);
    this.byKey.set(key, targets);
  }

  delete(key: string, args: ReadonlyMap<string, unknown>, target: T): void {
    const targets = this.byKey.get(key);
    targets?.delete(argumentsKey(args), target);
    if (targets?.isEmpty) this.byKey.delete(key);
  }

  match(key: string, _message: Filterable, visit: (target: T) => void): void {
    this.byKey.get(key)?.visit(visit);
  }
}

class FanoutRoutes<T> implements Routes<T> {
  private readonly targets = new Targets<T>();

  add(key: string, args: ReadonlyMap<string, unknown>, target: T): void {
    this.targets.add(JSON.stringify(key) + argumentsKey(args), target);
  }

  delete(key: string, args: ReadonlyMap<string, unknown>, target: T): void {
    this.targets.delete(JSON.stringify(key) + argumentsKey(args), target);
  }

  match(_key: string, _message: Filterable, visit: (target: T) => void): void {
    this.targets.visit(visit);
  }
}
