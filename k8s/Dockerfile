# One image for every pod. Build it from the project's root:
#   docker build --file k8s/Dockerfile --tag alignflow:0.1.0 .
FROM python:3.12-slim AS build
COPY pyproject.toml README.md /source/
COPY alignflow /source/alignflow
COPY flows /source/flows
COPY storage /source/storage
RUN python -m venv /opt/alignflow && /opt/alignflow/bin/pip install --no-cache-dir '/source[s3]'

FROM python:3.12-slim
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home alignflow
COPY --from=build /opt/alignflow /opt/alignflow
# Kernels are compiled on first use, for the processor that the pod lands on.
ENV PATH=/opt/alignflow/bin:$PATH
ENV HOME=/tmp
ENV NUMBA_CACHE_DIR=/tmp/numba
ENV OPENBLAS_NUM_THREADS=1
ENV PYTHONUNBUFFERED=1
ENV DO_NOT_TRACK=1
USER 10001:10001
WORKDIR /tmp
CMD ["alignflow", "--help"]
