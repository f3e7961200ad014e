# Debian 13's libslurm is Slurm 24.11's, which every supported controller understands.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS runtime
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates python3 libslurm42t64 systemd-standalone-sysusers slurm-wlm-jwt-plugin \
 && rm -rf /var/lib/apt/lists/* \
 && echo sbridge:x:65532:65532::/nonexistent:/usr/sbin/nologin >>/etc/passwd

FROM runtime AS build
RUN apt-get update \
 && apt-get install -y --no-install-recommends python3-pip python3-venv
WORKDIR /source
ENV PIP_CONSTRAINT=/source/requirements.lock PIP_PYTHON=/opt/sbridge/bin/python PIP_NO_CACHE_DIR=1
COPY pyproject.toml requirements.lock ./
# Only the lab uses py-rattler.
RUN python3 -m venv --without-pip /opt/sbridge \
 && python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
    | grep -v ^py-rattler >dependencies.txt \
 && pip install --requirement dependencies.txt
COPY . .
RUN pip install --no-deps .

FROM runtime
COPY --from=build /opt/sbridge /opt/sbridge
ENV PATH=/opt/sbridge/bin:$PATH SBRIDGE_LISTEN=:8080
USER 65532
ENTRYPOINT ["sbridge"]
CMD ["serve"]
