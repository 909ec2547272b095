# Servers for local work, on loopback only.
#
#   docker compose up --wait                        RabbitMQ; its console is http://localhost:15672 (guest, guest)
#   docker compose --profile stores up --wait       PostgreSQL and Redis too
name: warren

services:
  rabbitmq:
    image: rabbitmq:4.2.5-management
    hostname: rabbitmq # the node finds its data by this name
    ports:
      - 127.0.0.1:5672:5672
      - 127.0.0.1:15672:15672
    volumes:
      - ./deploy/advanced.config:/etc/rabbitmq/advanced.config:ro
      - rabbitmq:/var/lib/rabbitmq
    healthcheck:
      # Not rabbitmq-diagnostics: run as root during the first boot, it writes a cookie that the node cannot read.
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/5672"]
      interval: 2s
      retries: 60

  postgres:
    image: postgres:17
    profiles: [stores]
    environment:
      POSTGRES_PASSWORD: postgres
    ports:
      - 127.0.0.1:5432:5432
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 60

  redis:
    image: redis:8
    profiles: [stores]
    ports:
      - 127.0.0.1:6379:6379
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 60

volumes:
  rabbitmq:
