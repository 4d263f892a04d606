ARG BUILD_IMAGE=rust:1-bookworm
ARG PYTHON_IMAGE=python:3-slim
ARG RUNTIME_IMAGE=debian:bookworm-slim

# The probe is preloaded into serving images, so it is linked for glibc 2.28. The build checks that.
FROM ${PYTHON_IMAGE} AS linker
COPY scripts/fetch-linker /fetch-linker
RUN /fetch-linker /linker

FROM ${BUILD_IMAGE} AS build
COPY --from=linker /linker /linker
WORKDIR /src
COPY . .
RUN PATH=$PATH:/linker scripts/build-tree /out

FROM ${PYTHON_IMAGE} AS cupti
COPY scripts/fetch-cupti /fetch-cupti
RUN /fetch-cupti /out

# A release publishes this stage. It holds nothing of NVIDIA's, and so has no `counters` source.
FROM ${RUNTIME_IMAGE} AS without-cupti
LABEL org.opencontainers.image.title="hopper-exporter" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /out /usr/local
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
EXPOSE 9410
ENTRYPOINT ["/usr/local/bin/hopper-exporter"]

FROM without-cupti
LABEL org.opencontainers.image.licenses="Apache-2.0 AND LicenseRef-NVIDIA-Proprietary"
COPY --from=cupti /out /usr/local/lib/hopper-exporter
