# linkwire broker --config broker.yaml
host: 127.0.0.1
port: 5672
store: ./linkwire-data

limits:
  maxConnections: 2000
  maxMessageBytes: 16777216

virtualHosts:
  - name: shop
    limits: { maxConnections: 500 }

users:
  - name: admin
    password: "change me" # or passwordFile: /run/secrets/admin
    roles: [administrator]
  - name: billing
    password: "change me too"
    permissions:
      - virtualHost: shop
        read: "^invoices$"
        write: "^orders$"

exchanges:
  - { virtualHost: shop, name: orders, type: topic }

queues:
  - virtualHost: shop
    name: invoices
    arguments:
      x-max-length: 100000
      x-overflow: reject-publish

bindings:
  - { virtualHost: shop, exchange: orders, queue: invoices, routingKey: "*.paid" }
