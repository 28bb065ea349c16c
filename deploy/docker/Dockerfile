# From the top of the repository: docker build -f deploy/docker/Dockerfile -t simwarden:0.1.0 .
ARG BASE=docker.io/library/python:3.13-slim

FROM ${BASE} AS build
ARG PIP_INDEX_URL
COPY . /src
RUN python -m venv /opt/simwarden \
    && /opt/simwarden/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src

FROM ${BASE}
# Process 1 is immune to the alarm that ends a stop that hangs, so simwarden must not be it.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home simwarden
COPY --from=build /opt/simwarden /opt/simwarden
# A container's loopback is out of reach. The API needs a token, and so do metrics on this address.
ENV PATH=/opt/simwarden/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    TMPDIR=/tmp \
    SIMWARDEN_API_HOST=0.0.0.0 \
    SIMWARDEN_METRICS_HOST=0.0.0.0
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["tini", "--", "simwarden"]
CMD ["--help"]
