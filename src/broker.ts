// The `linkwire/broker` entry point.
export { type Broker, createBroker } from "./broker/broker.js";
export type {
  BindingDefinition,
  BrokerLimits,
  BrokerOptions,
  BrokerTlsOptions,
  ExchangeDefinition,
  ForwardDefinition,
  ListenerOptions,
  Permission,
  QueueDefinition,
  Quota,
  UserDefinition,
  UserRole,
  VirtualHostDefinition,
} from "./broker/configuration/options.js";
