# One image is both the Flex Template's launcher and the workers. From the project's root:
#   docker build -f infra/dataflow/Dockerfile -t IMAGE .
ARG BEAM=2.79.0
FROM apache/beam_python3.11_sdk:${BEAM} AS beam
FROM gcr.io/dataflow-templates-base/python311-template-launcher-base AS launcher

FROM python:3.11-slim-bookworm
ARG BEAM
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher

COPY pyproject.toml setup.py README.md LICENSE /src/
COPY common /src/common
COPY algorithms /src/algorithms
COPY transforms /src/transforms
COPY runners /src/runners
COPY pipelines /src/pipelines
RUN pip install --no-cache-dir "apache-beam[gcp]==${BEAM}" /src && rm -r /src

# Numba keeps its cache for one kind of processor. An N1 worker may be as old as this one; on N2 and later, x86-64-v3 will do.
ARG CPU=sandybridge
ENV OPENBLAS_NUM_THREADS=1 \
    NUMBA_CPU_NAME=${CPU} \
    NUMBA_CPU_FEATURES="" \
    NUMBA_CACHE_DIR=/opt/kernels \
    FLEX_TEMPLATE_PYTHON_PY_FILE=/template/launch.py

COPY infra/dataflow/launch.py infra/dataflow/compile_kernels.py /template/
# The cache also holds each source file's date, of which an image keeps only whole seconds.
RUN find /usr/local/lib/python3.11/site-packages/sihd -name '*.py' -exec touch -d @1700000000 {} + \
    && python /template/compile_kernels.py

# Dataflow starts the launcher by its own path.
ENTRYPOINT ["/opt/apache/beam/boot"]
