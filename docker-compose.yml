# Three ZooKeeper servers, PostgreSQL and two replicas of the sample app, on http://127.0.0.1:3001 and :3002.

x-zookeeper: &zookeeper
  image: zookeeper:3.9
  healthcheck:
    # Fails until the server is part of a quorum.
    test: [CMD, zkServer.sh, status]
    interval: 5s
    timeout: 10s
    retries: 12

x-ensemble: &ensemble
  ZOO_SERVERS: server.1=zk1:2888:3888;2181 server.2=zk2:2888:3888;2181 server.3=zk3:2888:3888;2181
  ZOO_ADMINSERVER_ENABLED: 'false'

x-app: &app
  build: { context: ., dockerfile: sample-app/Dockerfile }
  init: true
  environment:
    ZOOKEEPER_CONNECT: zk1:2181,zk2:2181,zk3:2181
    DATABASE_URL: postgres://sample:sample@postgres:5432/sample
  depends_on:
    postgres: { condition: service_healthy }
    zk1: { condition: service_healthy }
    zk2: { condition: service_healthy }
    zk3: { condition: service_healthy }
  # Longer than the module's shutdownTimeout, so that running handlers finish under their locks.
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:3000/health').then((reply) => process.exit(reply.ok ? 0 : 1))"]
    interval: 5s
    timeout: 5s
    start_period: 20s

services:
  zk1:
    <<: *zookeeper
    hostname: zk1
    environment: { <<: *ensemble, ZOO_MY_ID: 1 }
    ports: ['127.0.0.1:2181:2181']
    volumes: [zk1-data:/data, zk1-log:/datalog]
  zk2:
    <<: *zookeeper
    hostname: zk2
    environment: { <<: *ensemble, ZOO_MY_ID: 2 }
    ports: ['127.0.0.1:2182:2181']
    volumes: [zk2-data:/data, zk2-log:/datalog]
  zk3:
    <<: *zookeeper
    hostname: zk3
    environment: { <<: *ensemble, ZOO_MY_ID: 3 }
    ports: ['127.0.0.1:2183:2181']
    volumes: [zk3-data:/data, zk3-log:/datalog]
  postgres:
    image: postgres:17
    # No port is published, so only these containers can use this password.
    environment: { POSTGRES_USER: sample, POSTGRES_PASSWORD: sample, POSTGRES_DB: sample }
    volumes: [postgres-data:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP: while the image sets the database up, a server that is about to stop answers on the Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=sample]
      interval: 5s
      timeout: 5s
      retries: 12
  app1:
    <<: *app
    hostname: app1
    ports: ['127.0.0.1:3001:3000']
  app2:
    <<: *app
    hostname: app2
    ports: ['127.0.0.1:3002:3000']

# ZooKeeper's data must last as long as the stock does: an empty ensemble starts its fencing tokens again.
volumes:
  postgres-data:
  zk1-data:
  zk1-log:
  zk2-data:
  zk2-log:
  zk3-data:
  zk3-log:
