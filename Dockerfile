# PyTorch's wheel brings its own CUDA libraries, so one image serves the dashboard and both kinds of worker.
FROM python:3.11-slim-bookworm

# PyTorch compiles a training's kernels with g++, and openssl makes a cluster's key. The rest is for the wheels.
RUN apt-get update && apt-get install -y --no-install-recommends g++ libexpat1 openssl && rm -rf /var/lib/apt/lists/*

COPY requirements.txt /source/
RUN pip install --no-cache-dir -r /source/requirements.txt
COPY . /source
RUN pip install --no-cache-dir --no-deps /source && rm -r /source

ENV MOBILITYWEB_HOME=/data MOBILITYWEB_PROGRAMS=/opt/mobilityweb
# For pg_dump and pg_restore.
RUN python -c "from mobilityweb.embedded.programs import installed_programs; installed_programs()" && rm -rf /root/.cache
RUN useradd --create-home mobilityweb && install -d -o mobilityweb -m 700 /data /cluster
USER mobilityweb
WORKDIR /home/mobilityweb

EXPOSE 8000
CMD ["mobilityweb", "web", "--host", "0.0.0.0"]
