# Wakeful with PostgreSQL, RabbitMQ and the server. Put your app, models and wakeful.toml in /app.
FROM python:3.13-slim
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[postgres,amqp,server]" && rm -r /source && useradd --system wakeful
USER wakeful
WORKDIR /app
ENTRYPOINT ["wakeful"]
CMD ["worker"]
