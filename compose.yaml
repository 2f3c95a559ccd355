# A cluster to try: PostgreSQL, RabbitMQ, three workers and a service host. It publishes no port.
name: wakeful

x-wakeful: &wakeful
  build: .
  volumes: ["./examples/cluster:/app:ro"]
  restart: unless-stopped
  stop_grace_period: 30s  # Longer than the setting `grace`.

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: wakeful
      POSTGRES_PASSWORD: ${PASSWORD:?choose one of letters and digits}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U wakeful
      interval: 2s
      retries: 30

  rabbitmq:
    image: rabbitmq:4
    hostname: rabbitmq  # It keeps its data under this name.
    environment:
      RABBITMQ_DEFAULT_USER: wakeful
      RABBITMQ_DEFAULT_PASS: ${PASSWORD}
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    restart: unless-stopped

  worker:
    <<: *wakeful
    command: worker order.bpmn
    environment:
      WAKEFUL_DB: postgresql://wakeful:${PASSWORD}@postgres/wakeful
      WAKEFUL_AMQP: amqp://wakeful:${PASSWORD}@rabbitmq/
    deploy:
      replicas: 3
    depends_on:
      postgres: {condition: service_healthy}
      rabbitmq: {condition: service_started}

  billing:
    <<: *wakeful
    command: host billing.charge
    environment:
      WAKEFUL_AMQP: amqp://wakeful:${PASSWORD}@rabbitmq/
    depends_on: [rabbitmq]

volumes:
  postgres:
  rabbitmq:
