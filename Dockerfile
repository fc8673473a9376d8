# The stock postgres image with distid's files. POSTGRES is one of its tags that are based on Debian.
#   docker build --build-arg POSTGRES=18 --tag distid:18 .
#   docker build --build-arg POSTGRES=18-bookworm --target packages --output target/dist .
ARG POSTGRES=18

FROM docker.io/library/rust:1.95-slim-bookworm AS rust

FROM docker.io/library/postgres:${POSTGRES} AS build
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH
WORKDIR /distid
# The tools first, so that a change to the source does not install them again.
COPY Cargo.toml ./
COPY pgrx-config pgrx-config
RUN apt-get update && pgrx-config/apt.sh ca-certificates make && pgrx-config/setup.sh
COPY . .
RUN make && make install DESTDIR=/staged

FROM build AS packaging
RUN make install && make installcheck && make package DIST=/dist

FROM scratch AS packages
COPY --from=packaging /dist /

FROM docker.io/library/postgres:${POSTGRES}
COPY --from=build /staged /
