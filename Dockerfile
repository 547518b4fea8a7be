# Two images, each of which takes the place of Triton's:
#   docker build -t despina .
#   docker build -t despina:python --target python .
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo fetch --locked && cargo xtask dist --tree

FROM debian:bookworm-slim AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
# Charts name /opt/tritonserver/bin/tritonserver, or rely on the path.
COPY --from=build /source/target/dist/bin /opt/tritonserver/bin
COPY LICENSE /opt/tritonserver/
# Any uid will do: nothing needs an entry in /etc/passwd, and only /tmp is written.
ENV PATH=/opt/tritonserver/bin:$PATH HOME=/tmp
WORKDIR /opt/tritonserver
EXPOSE 8000 8001 8002
# There is no ENTRYPOINT, so the arguments are the command, as they are in Triton's image.
CMD ["tritonserver", "--model-repository=/models"]

FROM base AS python
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir numpy
ENV PATH=/opt/venv/bin:$PATH
USER 1000:1000

FROM base AS server
USER 1000:1000
