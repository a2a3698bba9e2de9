// The `linkwire/broker` entry point.
export { type Broker, createBroker } from "./broker/broker.js";
export type {
  BindingDefinition,
  BrokerLimits,
  BrokerOptions,
  BrokerTlsOptions,
  ClusterOptions,
  ExchangeDefinition,
  ForwardDefinition,
  HttpOptions,
  ListenerOptions,
  Permission,
  QueueDefinition,
  Quota,
  UserDefinition,
  UserRole,
  VirtualHostDefinition,
} from "./broker/configuration/options.js";
