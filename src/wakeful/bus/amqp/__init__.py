"""RabbitMQ: the connection, consumers, and running services from queues."""
