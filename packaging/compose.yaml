# Three nodes for trying a cluster on one machine. They have no authentication,
# so their ports are published on loopback only.
name: semel

x-node: &node
  build: ..
  restart: unless-stopped
  stop_grace_period: 30s

services:
  node1:
    <<: *node
    command: >-
      serve --node-id 1 --advertise localhost:9092
      --listen :9092 --http :9644 --peer-listen :9192 --insecure
      --peers 1=node1:9192,2=node2:9192,3=node3:9192
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:9644:9644"]
    volumes: ["node1:/data"]
  node2:
    <<: *node
    command: >-
      serve --node-id 2 --advertise localhost:9093
      --listen :9092 --http :9644 --peer-listen :9192 --insecure
      --peers 1=node1:9192,2=node2:9192,3=node3:9192
    ports: ["127.0.0.1:9093:9092", "127.0.0.1:9645:9644"]
    volumes: ["node2:/data"]
  node3:
    <<: *node
    command: >-
      serve --node-id 3 --advertise localhost:9094
      --listen :9092 --http :9644 --peer-listen :9192 --insecure
      --peers 1=node1:9192,2=node2:9192,3=node3:9192
    ports: ["127.0.0.1:9094:9092", "127.0.0.1:9646:9644"]
    volumes: ["node3:/data"]

volumes:
  node1:
  node2:
  node3:
