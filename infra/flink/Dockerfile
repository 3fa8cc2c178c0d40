# The JobManager, the TaskManagers and the client all use this image. From the project's root:
#   docker build -f infra/flink/Dockerfile -t sihd-flink .
FROM python:3.11-slim-bookworm AS build

# Some of apache-flink's dependencies come only as source.
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential openjdk-17-jdk-headless \
    && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml setup.py README.md LICENSE /src/
COPY common /src/common
COPY algorithms /src/algorithms
COPY transforms /src/transforms
COPY runners /src/runners
COPY pipelines /src/pipelines
# Numba's cache holds each source file's date, of which an image keeps only whole seconds.
RUN python -m venv /opt/sihd \
    && JAVA_HOME="$(dirname "$(dirname "$(readlink -f "$(command -v javac)")")")" \
       /opt/sihd/bin/pip install --no-cache-dir '/src[flink]' \
    && find /opt/sihd/lib/python3.11/site-packages/sihd -name '*.py' -exec touch -d @1700000000 {} +

FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-17-jre-headless \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 9999 --create-home flink
COPY --from=build /opt/sihd /opt/sihd

# Numba keeps its cache for one kind of processor. On Arm, build with --build-arg CPU=generic.
ARG CPU=x86-64-v3
ENV PATH=/opt/sihd/bin:/opt/flink/bin:$PATH \
    FLINK_HOME=/opt/flink \
    OPENBLAS_NUM_THREADS=1 \
    ARROW_DEFAULT_MEMORY_POOL=system \
    NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES="" \
    NUMBA_CACHE_DIR=/opt/kernels

# The Flink inside apache-flink. A TaskManager can run a second Python job only with that jar in lib/ and that setting.
RUN packaged=/opt/sihd/lib/python3.11/site-packages/pyflink \
    && mkdir -p /opt/flink/log /opt/kernels /data \
    && cp -r "$packaged/bin" "$packaged/conf" /opt/flink/ \
    && cp -rs "$packaged/lib" "$packaged/opt" "$packaged/plugins" /opt/flink/ \
    && chmod +x /opt/flink/bin/* \
    && ln -s "$packaged"/opt/flink-python-*.jar /opt/flink/lib/flink-python.jar \
    && printf '\nclassloader.parent-first-patterns.additional: pemja.\npython.executable: /opt/sihd/bin/python\n' \
       >> /opt/flink/conf/config.yaml \
    && chown flink /opt/flink/log /opt/flink/conf /opt/flink/conf/config.yaml /opt/kernels /data

USER 9999
WORKDIR /data

# Compile the kernels, for the arrays that they get on Flink, by running the job once.
RUN sihd demo --output /tmp/demo --save_input /tmp/fleet.parquet \
    && sihd run --runner PyFlink --input /tmp/fleet.parquet --output /tmp/flink --emit imputed --window 10m \
       --source_column device --time_column at --id_column id --label_column mode \
    && rm -r /tmp/demo /tmp/flink /tmp/fleet.parquet /opt/flink/log/*

CMD ["sihd", "--help"]
