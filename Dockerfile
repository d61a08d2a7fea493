# constraints.txt is resolved for this version of Python. Pass a digest or a mirror's copy with --build-arg BASE=...
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY nrt_operator nrt_operator
RUN python -m venv --without-pip /opt/nrt-operator
# Wheels only: amd64 and arm64 have them all, so no compiler is needed.
RUN python -m pip --python /opt/nrt-operator/bin/python install --no-cache-dir --no-compile \
    --only-binary :all: --constraint constraints.txt .
# The root file system is read-only, so what is not compiled here is compiled at every start.
RUN python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/nrt-operator/lib

FROM ${BASE}
LABEL org.opencontainers.image.title="nrt-operator" org.opencontainers.image.licenses="Apache-2.0"
# The base image ships the standard library without bytecode.
RUN python -c "import compileall, re, sysconfig; \
compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=1, rx=re.compile('/(tests?|site-packages)/'), workers=0)"
COPY --from=build /opt/nrt-operator /opt/nrt-operator
ENV PATH=/opt/nrt-operator/bin:$PATH
USER 65532:65532
ENTRYPOINT ["nrt-operator"]
