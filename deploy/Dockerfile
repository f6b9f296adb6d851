# One image serves as the Flex Template's launcher and as the worker, so both have the same codec versions.
# From the top of the checkout: docker build --platform linux/amd64 -f deploy/Dockerfile -t IMAGE .
ARG BEAM_VERSION=2.78.0

FROM apache/beam_python3.11_sdk:${BEAM_VERSION} AS beam
FROM gcr.io/dataflow-templates-base/python311-template-launcher-base:latest AS template

FROM python:3.11-slim
ARG BEAM_VERSION
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY --from=template /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher

COPY setup.py pyproject.toml README.md LICENSE /source/
COPY beam_pipeline /source/beam_pipeline
COPY shardwright /source/shardwright
COPY transforms /source/transforms
RUN pip install --no-cache-dir "apache-beam==${BEAM_VERSION}" "/source[dataflow,heic,s3]" && rm -r /source

COPY deploy/launcher.py /template/launcher.py
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/launcher.py

# Workers start here. The template service names the launcher's entry point itself.
ENTRYPOINT ["/opt/apache/beam/boot"]
