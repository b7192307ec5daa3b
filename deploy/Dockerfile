# From the top of the checkout: docker build -f deploy/Dockerfile -t mcpolly .
FROM python:3.14-slim-trixie AS build
WORKDIR /source
COPY requirements/run.lock requirements/
# The lock file includes the extras `assistant` and `postgres`.
RUN python -m venv /opt/mcpolly \
    && /opt/mcpolly/bin/pip install --no-cache-dir -r requirements/run.lock
COPY . .
ARG EXTRAS=
RUN /opt/mcpolly/bin/pip install --no-cache-dir -c requirements/run.lock ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.14-slim-trixie
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home mcpolly \
    && install -d -m 0700 -o mcpolly -g mcpolly /data
COPY --from=build /opt/mcpolly /opt/mcpolly
# A published port cannot reach the container's loopback. Publish it on the host's instead.
ENV MCPOLLY_BIND=0.0.0.0 \
    PORT=3000 \
    MCPOLLY_DATABASE_URL=/data/mcpolly.db \
    HF_HOME=/data/huggingface \
    SQLITE_TMPDIR=/data \
    PATH=/opt/mcpolly/bin:$PATH
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 3000
# A start may rebuild projections. http.client, unlike urllib, ignores HTTP_PROXY.
HEALTHCHECK --interval=30s --timeout=10s --start-period=10m \
    CMD ["python", "-c", "import http.client as h, os, sys; c = h.HTTPConnection('127.0.0.1', int(os.environ['PORT'])); c.request('GET', '/ready'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["mcpolly"]
CMD ["serve"]
