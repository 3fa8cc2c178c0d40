# A Flink cluster and a Kafka broker, with the demo fleet streaming through them.
#   docker compose -f infra/flink/compose.yaml up --build
# The output is in the volume `data`, and Flink's pages are on port 8081 of this machine's loopback.
name: sihd

x-sihd: &sihd
  image: sihd-flink
  pull_policy: never
  volumes: [data:/data]

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic readings --partitions 4
      interval: 10s
      timeout: 30s
      retries: 12

  jobmanager:
    <<: *sihd
    build: {context: ../.., dockerfile: infra/flink/Dockerfile}
    command: >-
      jobmanager.sh start-foreground
      -D jobmanager.rpc.address=jobmanager -D jobmanager.bind-host=0.0.0.0
      -D rest.address=jobmanager -D rest.bind-address=0.0.0.0
    ports: ["127.0.0.1:8081:8081"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://localhost:8081/config')"]
      interval: 5s
      retries: 24

  # The slots of one TaskManager would share one Python lock, so each has one. Add replicas, and raise --parallelism.
  taskmanager:
    <<: *sihd
    command:
      - bash
      - -c
      - >-
        exec taskmanager.sh start-foreground
        -D jobmanager.rpc.address=jobmanager -D taskmanager.bind-host=0.0.0.0 -D taskmanager.host=$$(hostname -i)
    deploy: {replicas: 2}
    restart: on-failure
    depends_on: [jobmanager]

  replay:
    <<: *sihd
    command:
      - bash
      - -c
      - >-
        sihd demo --output /tmp/demo --save_input /tmp/fleet.parquet
        && sihd replay /tmp/fleet.parquet --topic kafka://kafka:9092/readings --rate 1000
    depends_on:
      kafka: {condition: service_healthy}
      jobmanager: {condition: service_started}

  job:
    <<: *sihd
    command: >-
      sihd run --runner PyFlink --flink_master jobmanager:8081 --parallelism 2
      --input kafka://kafka:9092/readings --output /data/out
      --source_column device --time_column at --id_column id --label_column mode --window 10m
    stop_grace_period: 2m  # for the savepoint
    depends_on:
      kafka: {condition: service_healthy}
      jobmanager: {condition: service_healthy}
      taskmanager: {condition: service_started}

volumes:
  data:
