# Ray on every GPU of one machine. No port is published: commands run inside the container.
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32) PROOFMILL_WORK=$PWD
#   docker compose --file infra/compose.yaml up --detach
#   docker compose --file infra/compose.yaml exec ray proofmill submit RECIPE output=/data/runs/NAME
name: proofmill
services:
  ray:
    build:
      context: ..
      dockerfile: infra/Dockerfile
      target: ${PROOFMILL_VARIANT:-cuda}
    image: proofmill:${PROOFMILL_VARIANT:-cuda}
    command: [ray, start, --head, --block]
    init: true
    restart: unless-stopped
    stop_grace_period: 5m
    shm_size: 32gb
    ulimits:
      memlock: -1
      nofile: 65536
    working_dir: /data
    volumes:
      - ${PROOFMILL_WORK:?name a folder for data and runs, which user 1000 can write}:/data
      - cache:/home/ray/.cache
    environment:
      RAY_AUTH_MODE: token
      RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random text}
      # These are passed on if they are set.
      HF_TOKEN:
      WANDB_API_KEY:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_DEFAULT_REGION:
      AWS_ENDPOINT_URL:
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
volumes:
  cache:
