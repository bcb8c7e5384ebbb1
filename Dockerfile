FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client python3 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 999 --create-home pitot \
    && install --directory --owner=pitot --mode=700 /state
# These two start with the container's secrets in their environment. Linux closes the environment of a program that its
# user may run but not read, so tasks cannot read it.
RUN install -D --mode=711 --target-directory=/usr/local/libexec /usr/bin/tini /usr/bin/env
COPY --from=build /source/target/release/pitot /usr/local/bin/pitot
USER pitot
# From here, the default DAG folder is /dags. Unlike a folder that is named, it may be missing if there are other projects.
WORKDIR /
ENV PITOT_STATE=/state PITOT_LISTEN=0.0.0.0:7480
EXPOSE 7480
ENTRYPOINT ["/usr/local/libexec/tini", "--", "pitot"]
CMD ["up"]
