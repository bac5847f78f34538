# One image for every service, on amd64 and arm64.
FROM python:3.11-slim-bookworm

RUN apt-get update \
 && apt-get install -y --no-install-recommends curl mosquitto nginx-light procps \
 && rm -rf /var/lib/apt/lists/*

WORKDIR /src
# The default build of torch brings several GB of CUDA.
RUN pip install --no-cache-dir --no-deps --index-url https://download.pytorch.org/whl/cpu torch==2.13.0
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt '.[receivers]'

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home --groups dialout mibes \
 && install -d -o mibes -m 700 /srv/site /srv/kit /srv/kits/server /srv/kits/bridge \
    /srv/kits/node-Zone_A /srv/kits/node-Zone_B /srv/kits/node-Zone_C
USER mibes
WORKDIR /srv/kit
CMD ["mibes", "--help"]
