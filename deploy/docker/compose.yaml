# simwarden and its servers on one machine. docs/deploying.md shows how to write the .env that it needs.
# Every server asks for a password. Only the API is published, and only on the machine's loopback.
name: simwarden

x-simwarden: &simwarden
  image: simwarden:0.1.0
  pull_policy: never
  env_file: .env
  environment:
    SIMWARDEN_KAFKA_BOOTSTRAP: kafka:9092
    SIMWARDEN_KAFKA_SECURITY_PROTOCOL: SASL_PLAINTEXT
    SIMWARDEN_KAFKA_SASL_MECHANISM: PLAIN
    SIMWARDEN_KAFKA_USERNAME: simwarden
    SIMWARDEN_KAFKA_PASSWORD: ${KAFKA_PASSWORD:?set it in .env}
    SIMWARDEN_POSTGRES_DSN: postgresql://simwarden:${POSTGRES_PASSWORD:?set it in .env}@postgres/simwarden
    SIMWARDEN_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    SIMWARDEN_ADMIN_TOKEN: ${SIMWARDEN_ADMIN_TOKEN:?set it in .env}
    SIMWARDEN_API_URL: http://api:8000
    SIMWARDEN_METRICS_PORT: "9100"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # An import keeps its rows here, and they can be too many for memory.
  volumes: [/tmp]

x-role: &role
  <<: *simwarden
  # A worker exits whenever it cannot be sure of a commit.
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:9100/readyz')"]
    start_period: 5m

services:
  migrate:
    <<: *simwarden
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
    command: [migrate]
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}

  cards:
    <<: *role
    command: [run, cards]

  projector:
    <<: *role
    command: [run, projector]

  gateway:
    <<: *role
    command: [run, gateway]
    profiles: [gateway]

  api:
    <<: *role
    command: [run, api]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz')"]
      start_period: 1m

  kafka:
    # Not 4.4.0, which can leave a transaction open for ever (KAFKA-20734).
    image: docker.io/apache/kafka:4.1.1
    restart: unless-stopped
    stop_grace_period: 1m
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: LOCAL
      # The two without a password never leave this container.
      KAFKA_LISTENERS: CLIENTS://:9092,CONTROLLER://127.0.0.1:9093,LOCAL://127.0.0.1:9094
      KAFKA_ADVERTISED_LISTENERS: CLIENTS://kafka:9092,LOCAL://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CLIENTS:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT,LOCAL:PLAINTEXT
      KAFKA_SASL_ENABLED_MECHANISMS: PLAIN
      KAFKA_LISTENER_NAME_CLIENTS_PLAIN_SASL_JAAS_CONFIG: >-
        org.apache.kafka.common.security.plain.PlainLoginModule required
        user_simwarden="${KAFKA_PASSWORD:?set it in .env}";
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # With no replica, the disk is the only thing that survives a power cut.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: "1"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "127.0.0.1:9094", --list]
      start_period: 5m

  postgres:
    image: docker.io/library/postgres:18
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: simwarden
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, because the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, simwarden]
      start_period: 5m

  redis:
    image: docker.io/library/redis:8
    restart: unless-stopped
    # It holds nothing lasting.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, redis-cli, ping]
      start_period: 1m

volumes:
  kafka:
  postgres:
