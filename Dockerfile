# qajax's server for an ONNX export, which is mounted at /model. See docs/deploy/slim.md.

FROM python:3.11-slim AS build
WORKDIR /source
COPY LICENSE ./
COPY configs configs
COPY qajax qajax
COPY slim slim
RUN python -m venv /opt/qajax && /opt/qajax/bin/pip install --no-cache-dir ./slim

FROM python:3.11-slim
COPY --from=build /opt/qajax /opt/qajax
RUN useradd --uid 10001 --create-home qajax
# Kubernetes can tell that a user is not root only from a number.
USER 10001
ENV PATH=/opt/qajax/bin:$PATH
EXPOSE 8000
# The image has no curl. Unlike urllib, http.client ignores any proxy that the container is given.
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import http.client, sys; server = http.client.HTTPConnection('127.0.0.1', 8000); server.request('GET', '/health'); sys.exit(server.getresponse().status != 200)"]
# In this form no shell stands between `docker stop` and the server. Arguments after the image's name are appended.
ENTRYPOINT ["qajax", "serve", "/model", "--host", "0.0.0.0", "--port", "8000"]
